"""The listening context takes up new certificates by itself."""

import contextlib
import ssl
import time
from types import SimpleNamespace

import pytest

from webhook.cluster.errors import ClusterError
from webhook.controllers.certs import pki
from webhook.server.tls import ServingContext

AUTHORITY = pki.new_authority(time.time())


def issue():
    return pki.issue(AUTHORITY, ["localhost", "127.0.0.1"], time.time())


def served(context, host):
    trust = ssl.create_default_context(cadata=AUTHORITY.chain.decode())
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = trust.wrap_bio(down, up, server_hostname=host), context.wrap_bio(up, down, True)
    for side in (client, server, client):
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True)).encode()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["by name", "by address, with no SNI"])
def test_each_handshake_gets_the_newest_pair_that_loads(host):
    first, second = issue(), issue()
    certs = SimpleNamespace(pair=first)
    context = ServingContext(certs).context
    assert served(context, host) == first.chain
    certs.pair = second
    assert served(context, host) == second.chain
    certs.pair = first._replace(key=second.key)
    assert served(context, host) == second.chain


def test_a_first_pair_that_does_not_load_stops_start_up_with_the_cause():
    with pytest.raises(ClusterError, match="KEY_VALUES_MISMATCH"):
        ServingContext(SimpleNamespace(pair=issue()._replace(key=AUTHORITY.key)))
