"""The `tls:` of a connection: a private CA, and a client certificate."""

from typing import Self

from pydantic import SecretStr, model_validator

from agent_reach.config.document import Place
from agent_reach.config.spec import Spec
from agent_reach.outbound.certificates import read_certificates, read_pem
from agent_reach.outbound.site import Site


class TlsSpec(Spec):
    """Each is the name of a `.pem` or `.crt` file beside this one, or PEM text from a variable."""

    ca: str | None = None
    """Certificates to trust beside the system's."""
    cert: str | None = None
    """Our certificate and its chain, for mutual TLS."""
    key: SecretStr | None = None
    """Its private key, unencrypted. Leave it out if `cert` holds both."""

    @model_validator(mode="after")
    def _key_has_cert(self) -> Self:
        if self.key and not self.cert:
            raise ValueError("a key needs its certificate; add `cert`")
        return self


def load_tls(spec: TlsSpec, site: Site, place: Place) -> tuple[bytes | None, bytes | None]:
    """The CA bundle and the identity, as `Site.client` takes them."""
    ca, chain = read_certificates(spec.ca, site, place / "ca"), read_certificates(spec.cert, site, place / "cert")
    key = read_pem(spec.key.get_secret_value(), site, place / "key") if spec.key else chain
    if chain is None or key is None:
        return ca, None
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from cryptography.x509 import load_pem_x509_certificate

    try:
        if load_pem_private_key(key, None).public_key() == load_pem_x509_certificate(chain).public_key():
            return ca, chain + b"\n" + key if spec.key else chain
        (place / "key").problem("this private key does not belong to the first certificate in `cert`")
    except ValueError, TypeError, UnsupportedAlgorithm:
        (place / "key").problem("key should be an unencrypted PEM private key; `openssl pkey` removes a passphrase")
    return ca, None
