"""PEM in a config file: the name of a file beside it, or the text itself, from a variable."""

import ssl

from agent_reach.config.document import Place
from agent_reach.outbound.site import Site


def read_pem(value: str, site: Site, place: Place) -> bytes | None:
    if "-----BEGIN" in value:
        return value.encode()
    if value.lower().endswith((".pem", ".crt", ".cer")):
        return site.read(value, place)
    # Not quoted, because it may be a key in some other encoding.
    place.problem("this should be PEM text, or the name of a .pem, .crt or .cer file in this folder")
    return None


def read_certificates(value: str | None, site: Site, place: Place) -> bytes | None:
    """None if there is no value, and after a problem."""
    if not value or (pem := read_pem(value, site, place)) is None:
        return None
    text = pem.decode("ascii", "ignore")  # bundles name their authorities in comments, and ssl takes only ASCII
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except ssl.SSLError, ValueError:
        place.problem("this holds no PEM certificate; it should have a -----BEGIN CERTIFICATE----- block")
        return None
    return text.encode()
