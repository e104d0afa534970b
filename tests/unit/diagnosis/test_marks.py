"""A mistyped label or annotation is named, with what was probably meant."""

import pytest

from webhook.diagnosis.marks import typos_in

MODE, PROTECT = "pruneguard.io/mode", "pruneguard.io/protect"


def said(field, key, value):
    return [typo.describe() for typo in typos_in({"metadata": {field: {key: value}}})]


@pytest.mark.parametrize(
    ("field", "key", "value", "advice"),
    [
        ("labels", MODE, "enforced", f"Did you mean {MODE}=enforce?"),
        ("labels", MODE, "Enforce", f"Did you mean {MODE}=enforce?"),
        ("annotations", MODE, " audit\n", f"Did you mean {MODE}=audit?"),
        ("labels", MODE, "true", f"Set {MODE} to enforce or audit or off."),
        ("labels", MODE, "", f"Set {MODE} to enforce or audit or off."),
        ("labels", "pruneguard.io/Mode", "off", f"Did you mean {MODE}=off?"),
        ("labels", "prune-guard.dev/mode", "audit", f"Did you mean {MODE}=audit?"),
        ("labels", "pruneguard.io/protected", "True", f"Did you mean {PROTECT}=true?"),
        ("annotations", PROTECT, "true", f"Did you mean the label {PROTECT}=true?"),
        (
            "labels",
            "pruneguard.io/allow-delete",
            "x",
            "Did you mean the annotation pruneguard.io/allow-delete?",
        ),
    ],
)
def test_a_typo(field, key, value, advice):
    [message] = said(field, key, value)
    assert message.endswith(f"has no effect. {advice}")


@pytest.mark.parametrize(
    ("field", "key", "value"),
    [
        ("labels", MODE, "off"),
        ("annotations", MODE, "enforce"),
        ("labels", PROTECT, "false"),
        ("annotations", "pruneguard.io/allow-delete", "it is dead"),
        ("labels", "wireguard.io/mode", "server"),
        *(
            ("annotations", f"pruneguard.io/{name}", "x")
            for name in ("harden", "hardened", "hook-ttl-seconds", "release", "record", "suspended")
        ),
    ],
)
def test_no_typo(field, key, value):
    assert said(field, key, value) == []
