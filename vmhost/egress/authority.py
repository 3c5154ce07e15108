"""The certificate authority with which the proxy ends a guest's TLS."""

import ssl
import tempfile
from datetime import UTC, datetime

from cachetools import LRUCache
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from perdure.vmhost.egress.rules import as_address

_CACHED_HOSTS = 256
_PEM = serialization.Encoding.PEM
_CA_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Perdure egress")])
_SERVER_NAME = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Perdure egress proxy")])
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class Authority:
    """A CA whose key is derived from `seed`, and so is the same on every host and is stored nowhere.

    A process in a guest may load the CA, be parked for a year, and wake elsewhere. So the derivation and
    the CA's name must never change, and nothing expires.
    """

    def __init__(self, seed: bytes) -> None:
        # 31 bytes are always below the curve's order.
        derived = HKDF(hashes.SHA256(), 31, salt=None, info=b"perdure egress ca 1").derive(seed)
        self._key = ec.derive_private_key(int.from_bytes(derived) + 1, ec.SECP256R1())
        self._contexts: LRUCache[str, ssl.SSLContext] = LRUCache(_CACHED_HOSTS)
        certificate = (
            self._builder(_CA_NAME, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.pem = certificate.public_bytes(_PEM).decode()

    def context_for(self, host: str) -> ssl.SSLContext:
        """A server context that presents a certificate for `host`."""
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1"])
            with tempfile.NamedTemporaryFile() as file:
                file.write(self.issue(host))
                file.flush()
                context.load_cert_chain(file.name)
            self._contexts[host] = context
        return self._contexts[host]

    def issue(self, host: str) -> bytes:
        """A new key and its certificate for `host`, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        address = as_address(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            self._builder(_SERVER_NAME, key)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return private + certificate.public_bytes(_PEM)

    @staticmethod
    def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        return x509.CertificateBuilder(
            issuer_name=_CA_NAME,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime(2020, 1, 1, tzinfo=UTC),
            not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
