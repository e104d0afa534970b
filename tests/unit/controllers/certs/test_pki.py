"""The steps by which certificates and CAs are replaced."""

from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from webhook.controllers.certs import pki
from webhook.controllers.certs.pki import DAY, Pair, TlsState

HOST = "pruneguard.pruneguard-system.svc"
NOW = 1_800_000_000


def step(old, now=NOW, hosts=(HOST,), published=True, given=None):
    return pki.advance(old, hosts, now, published=published, given=given)


def is_trusted(pair, bundle, now):
    policy = PolicyBuilder().store(Store(x509.load_pem_x509_certificates(b"".join(bundle))))
    verifier = policy.time(datetime.fromtimestamp(now, UTC)).build_server_verifier(x509.DNSName(HOST))
    try:
        verifier.verify(pair.certificate, [])
    except VerificationError:
        return False
    return True


def users_ca(key):
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "theirs")])
    start, end = (datetime.fromtimestamp(NOW + days * DAY, UTC) for days in (-900, 100))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return Pair(
        certificate.public_bytes(pem), key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


def test_over_ten_years_each_certificate_is_trusted_by_the_bundle_before_it_and_the_one_after():
    current, authorities = step(TlsState()), set()
    for now in range(NOW, NOW + 3650 * DAY, 5 * DAY):
        following = step(current, now)
        # Replicas and API servers each take a step up in their own time.
        assert is_trusted(following.serving, current.trusted, now)
        assert is_trusted(current.serving, following.trusted, now)
        assert following.serving.expires - now > 7 * DAY
        assert len(following.trusted) <= 2
        authorities.add(following.authority)
        current = following
    assert len(authorities) == 5


def test_nothing_changes_while_nothing_is_due():
    first = step(TlsState())
    assert step(first, NOW + 59 * DAY) == first


def test_a_new_ca_signs_only_once_it_is_published_and_the_old_one_goes_later():
    first = step(TlsState())
    added = step(first._replace(authority=None))
    assert (len(added.trusted), added.serving) == (2, first.serving)
    assert step(added, NOW + DAY, published=False) == added
    switched = step(added)
    assert not is_trusted(switched.serving, first.trusted, NOW)
    assert step(switched, NOW + pki.OLD_CA_SECONDS - 1) == switched
    assert step(switched, NOW + pki.OLD_CA_SECONDS).trusted == added.trusted[:1]


@pytest.mark.parametrize("host", ["192.0.2.1", "::1", "Laptop.example", "bücher.example"])
def test_another_host_gets_a_certificate_from_the_same_ca_at_once(host):
    first = step(TlsState())
    assert not pki.serves(first.serving, [host], NOW)
    second = step(first, hosts=[HOST, host], published=False)
    assert pki.serves(second.serving, [host], NOW)
    assert second.trusted == first.trusted


def test_what_expired_while_no_replica_ran_is_replaced_at_once():
    later = NOW + 2000 * DAY
    fresh = step(step(TlsState()), later, published=False)
    assert is_trusted(fresh.serving, fresh.trusted, later)


@pytest.mark.parametrize(
    "make_key",
    [
        pytest.param(lambda: rsa.generate_private_key(65537, 2048), id="RSA"),
        pytest.param(lambda: ec.generate_private_key(ec.SECP384R1()), id="ECDSA"),
        pytest.param(ed25519.Ed25519PrivateKey.generate, id="Ed25519"),
    ],
)
def test_the_users_ca_takes_over_by_the_same_steps_and_is_never_replaced(make_key):
    given, first = users_ca(make_key()), step(TlsState())
    added = step(first, given=given)
    assert (added.trusted, added.serving) == ((given.chain, *first.trusted), first.serving)
    switched = step(added, given=given)
    assert pki.signed_by(switched.serving, given)
    assert step(switched, NOW + DAY, given=given).trusted == (given.chain,)


def test_only_a_certificate_with_its_own_key_is_a_pair():
    authority, serving = step(TlsState())[1:]
    assert pki.read_pair(*serving) == serving
    assert pki.read_pair(serving.chain, authority.key) is None
    assert pki.read_pair(b"", serving.key) is None
    assert pki.read_pair(serving.chain, b"not PEM") is None
    assert (pki.is_authority(authority), pki.is_authority(serving)) == (True, False)


def test_no_key_shows_in_a_traceback():
    assert "PRIVATE KEY" not in repr(step(TlsState()))


def test_a_certificate_does_not_outlive_its_ca():
    authority = users_ca(ec.generate_private_key(ec.SECP256R1()))
    assert pki.issue(authority, [HOST], NOW + 95 * DAY).expires == authority.expires
