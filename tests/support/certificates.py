"""Certificates for TLS on loopback."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def private_ca():
    """PEM text: a CA, and the certificates and keys that it gave to a server and a client.

    Like many that are made with a few openssl commands, they have no key identifiers and no key usage.
    """
    now, made = datetime.datetime.now(datetime.UTC), {}
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server", "client")}
    for name, key in keys.items():
        certificate = (
            x509.CertificateBuilder(
                issuer_name=x509.Name.from_rfc4514_string("CN=ca"),
                subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
                public_key=key.public_key(),
                serial_number=x509.random_serial_number(),
                not_valid_before=now - datetime.timedelta(days=1),
                not_valid_after=now + datetime.timedelta(days=1),
            )
            .add_extension(x509.BasicConstraints(name == "ca", None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(keys["ca"], hashes.SHA256())
        )
        made[name] = certificate.public_bytes(Encoding.PEM).decode()
        made[f"{name}_key"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    return made
