"""Makes keys and certificates, and orders the steps of a renewal so that no request fails."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID

DAY = 86400
CA_SECONDS = 1095 * DAY
SERVING_SECONDS = 90 * DAY
CLOCK_SKEW_SECONDS = 3600
# How long the old CA stays trusted after a switch. A replica whose watch has stalled still serves the old
# certificate.
OLD_CA_SECONDS = 600


class Pair(NamedTuple):
    """A certificate, perhaps followed by its chain, and its key; both in PEM."""

    chain: bytes
    key: bytes

    def __repr__(self) -> str:
        return "Pair(...)"

    @property
    def certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificates(self.chain)[0]

    @property
    def expires(self) -> float:
        return self.certificate.not_valid_after_utc.timestamp()

    @property
    def issued(self) -> float:
        return self.certificate.not_valid_before_utc.timestamp() + CLOCK_SKEW_SECONDS

    @property
    def due(self) -> float:
        """When to renew the certificate: once a third of its life is left."""
        return self.expires - (self.expires - self.issued) / 3


class TlsState(NamedTuple):
    """The certificates and keys in pruneguard's Secret."""

    trusted: tuple[bytes, ...] = ()  # the CA bundle, the newest first
    authority: Pair | None = None  # the CA that signs
    serving: Pair | None = None


def read_pair(chain: bytes, key: bytes) -> Pair | None:
    """The pair, or None unless the certificate and the key both parse and belong together."""
    pair = Pair(chain, key)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if serialization.load_pem_private_key(key, None).public_key() == pair.certificate.public_key():
            return pair
    return None


def read_bundle(bundle: bytes) -> tuple[bytes, ...]:
    """Each certificate of a PEM bundle. Empty if the bundle does not parse."""
    with suppress(ValueError):
        return tuple(map(_pem, x509.load_pem_x509_certificates(bundle)))
    return ()


def is_authority(pair: Pair) -> bool:
    return any(
        isinstance(extension.value, x509.BasicConstraints) and extension.value.ca
        for extension in pair.certificate.extensions
    )


def serves(pair: Pair | None, hosts: Collection[str], now: float) -> bool:
    """Whether the certificate has not expired, and names all of `hosts`."""
    if pair is None or pair.expires <= now:
        return False
    extensions = (extension.value for extension in pair.certificate.extensions)
    names = {name for value in extensions if isinstance(value, x509.SubjectAlternativeName) for name in value}
    return names >= set(map(_general_name, hosts))


def signed_by(pair: Pair, authority: Pair) -> bool:
    try:
        pair.certificate.verify_directly_issued_by(authority.certificate)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def advance(
    old: TlsState, hosts: Collection[str], now: float, *, published: bool, given: Pair | None = None
) -> TlsState:
    """The state after the next step of a renewal, or `old` if none is due.

    A new CA takes three steps: add it to the bundle; issue a certificate from it once the bundle is
    published; and drop the old CA after `OLD_CA_SECONDS`.

    `published` says that the API server trusts all of `old.trusted`. `given` is the user's own CA.
    """
    authority = given or old.authority
    if authority is None or (not given and authority.due <= now):
        authority = new_authority(now)
    root = _pem(authority.certificate)
    trusted = (root, *(other for other in old.trusted if other != root))
    serving = old.serving
    if serving is None or not serves(serving, hosts, now):
        serving = issue(authority, hosts, now)
    elif not signed_by(serving, authority):
        if published and root in old.trusted:
            serving = issue(authority, hosts, now)
    elif serving.due <= now:
        serving = issue(authority, hosts, now)
    elif serving.issued + OLD_CA_SECONDS <= now:
        trusted = (root,)
    return TlsState(trusted, authority, serving)


def new_authority(now: float) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"pruneguard CA {x509.random_serial_number():x}"[:26])
    signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = (
        _builder(name, name, key, now, CA_SECONDS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_only, critical=True)
    )
    return _pair(builder.sign(key, hashes.SHA256()), key)


def issue(authority: Pair, hosts: Collection[str], now: float) -> Pair:
    """A new serving certificate for `hosts`, with a new key."""
    key = ec.generate_private_key(ec.SECP256R1())
    signer = cast(CertificateIssuerPrivateKeyTypes, serialization.load_pem_private_key(authority.key, None))
    # The certificate never outlives its CA, so the alert on its expiry covers a user's CA too.
    seconds = max(1, min(SERVING_SECONDS, int(authority.expires - now)))
    builder = (
        _builder(authority.certificate.subject, _name("pruneguard"), key, now, seconds)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, sorted(hosts))), critical=False)
    )
    for extension in authority.certificate.extensions:
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
            builder = builder.add_extension(identifier, critical=False)
    # Ed25519 and Ed448 keys have a fixed digest, and must be given none.
    digest = hashes.SHA256() if isinstance(signer, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) else None
    return _pair(builder.sign(signer, digest), key)


def _builder(
    issuer: x509.Name, subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: float, seconds: int
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(now - CLOCK_SKEW_SECONDS, UTC))
        .not_valid_after(datetime.fromtimestamp(now + seconds, UTC))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode().lower())


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    plain = serialization.NoEncryption()
    return Pair(
        _pem(certificate),
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, plain),
    )
