"""PEM in a config file: the name of a file beside it, or the text itself, from a variable."""

from typing import TYPE_CHECKING

from agent_reach.config.document import Place
from agent_reach.outbound.site import Site

if TYPE_CHECKING:
    from cryptography.x509 import Certificate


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
    try:
        first_certificate(pem)
    except ValueError:
        place.problem("this holds no PEM certificate; it should have a -----BEGIN CERTIFICATE----- block")
        return None
    # Bundles name their authorities in comments, and Python's ssl takes only ASCII.
    return pem.decode("ascii", "ignore").encode()


def first_certificate(pem: bytes) -> "Certificate":
    from cryptography.x509 import load_pem_x509_certificates

    return load_pem_x509_certificates(pem)[0]
