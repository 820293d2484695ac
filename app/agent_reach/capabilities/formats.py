"""The values of JSON Schema's `format` that an argument is held to.

Each check refuses only what no usual reading allows. RFC 3339 demands an offset, for one, but XML Schema, Pydantic
and SQL do not, and their backends may refuse it.
"""

import re
from collections.abc import Callable
from datetime import date
from ipaddress import IPv4Address, IPv6Address
from typing import Any

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_HOUR = r"([01][0-9]|2[0-3])"
_TIME = rf"{_HOUR}:[0-5][0-9](:([0-5][0-9]|60)(\.[0-9]+)?)?([Zz]|[-+]{_HOUR}(:?[0-5][0-9])?)?"
_XML_ZONE = rf"(Z|[-+]{_HOUR}:[0-5][0-9])?"  # Java's SOAP services put one on the dates that they give out
_DURATION = r"-?P(?=.)(#Y)?(#M)?(#W)?(#D)?(T(?=.)(#H)?(#M)?(#S)?)?".replace("#", r"[0-9]{1,20}(\.[0-9]{1,20})?")


def _check(pattern: str = ".*", parse: Callable[[str], Any] = str) -> Callable[[str], bool]:
    matches = re.compile(pattern).fullmatch

    def fits(text: str) -> bool:
        try:
            return bool(matches(text) and parse(text))
        except ValueError:
            return False

    return fits


def _day(text: str) -> date:
    return date.fromisoformat(text[:10])


_FORMATS = {
    "date": (_check(_DATE + _XML_ZONE, _day), "a real date, written like 2027-01-31"),
    "date-time": (_check(f"{_DATE}[Tt ]{_TIME}", _day), "a real date and time, written like 2027-01-31T14:30:00Z"),
    "time": (_check(_TIME), "a time of day, written like 14:30:00"),
    "duration": (_check(_DURATION), "an ISO 8601 duration, such as P3D or PT1H30M"),
    "email": (_check(r'("[^"\r\n]+"|[^\s@<>,;]+)@[^\s@<>,;]+'), "one bare email address, such as ana@example.com"),
    "uuid": (_check("-?".join(f"[0-9A-Fa-f]{{{n}}}" for n in (8, 4, 4, 4, 12))), "a UUID of 8-4-4-4-12 hex digits"),
    "uri": (_check(r"[A-Za-z][A-Za-z0-9+.-]*:\S+"), "a whole URI with no spaces, such as https://example.com/a"),
    "ipv4": (_check(parse=IPv4Address), "an IPv4 address, such as 192.0.2.1"),
    "ipv6": (_check(parse=IPv6Address), "an IPv6 address, such as 2001:db8::1"),
}
# The validator has checks of its own for these. Real host names and references often break their rules.
_HINTS = "hostname idn-hostname idn-email uri-reference uri-template iri iri-reference json-pointer regex"

CHECKS: dict[str, Callable[[str], bool]] = dict.fromkeys([*_HINTS.split(), "relative-json-pointer"], lambda _: True)
CHECKS |= {name: check for name, (check, _) in _FORMATS.items()}
WANTED = {name: wanted for name, (_, wanted) in _FORMATS.items()}
