"""The secret in the registered paths."""

from webhook.controllers.certs.path_secret import PREVIOUS_SECONDS, PathSecret


def test_replicas_with_one_key_agree_and_accept_nothing_else():
    first, second = PathSecret(), PathSecret()
    assert not first.accepts("")
    first.derive_from(b"key")
    second.derive_from(b"key")

    assert second.accepts(first.current)
    assert not any(map(second.accepts, ["", "0" * 32, first.current[:-1], "é" * 32]))


def test_the_secret_of_a_replaced_key_counts_only_until_the_new_one_can_be_registered():
    now = [0.0]
    secret = PathSecret(lambda: now[0])
    secret.derive_from(b"old")
    old = secret.current

    secret.derive_from(b"new")
    assert secret.accepts(old)

    now[0] += PREVIOUS_SECONDS
    assert not secret.accepts(old)
    assert secret.accepts(secret.current)
