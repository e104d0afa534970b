"""Hypothesis strategies that spoil valid input a little, so that it gets past the first checks."""

import json

from hypothesis import strategies as st

_ODD_TEXT = [
    *("", " ", ".", "..", "a/b", "%2f", "*", "-1", "1e999", "9" * 5000, "x" * 300, "null", "true"),
    *(
        "a\nb",
        "\x00",
        "\x1b[2J",
        "\u2028",
        "\ud800",
        "\N{SUPERSCRIPT TWO}",
        "\N{BOMB}",
        "'\"\\",
        "{",
        "{a.0}",
    ),
    *("___", "a_b_c_d", "0001-01-01T00:00:00Z", "2026-13-45T00:00:00Z", "2026-01-01T00:00:00"),
]
# What the server gives a meaning to.
_WORDS = [
    *("CREATE", "UPDATE", "DELETE", "Orphan", "Foreground", "enforce", "audit", "ordered", "uninstalling"),
    *("Secret", "Namespace", "Pod", "Job", "List", "Release.helm.sh", "CustomResourceDefinition", "batch"),
    *("pre-delete", "post-delete", "test", "PreDelete", "hook-succeeded", "keep", "helm", "default"),
]
_KEYS = [
    *("name", "namespace", "kind", "items", "labels", "annotations", "finalizers", "ownerReferences"),
    *("deletionTimestamp", "resourceVersion", "propagationPolicy", "orphanDependents", "spec", "status"),
    *("helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy", "argocd.argoproj.io/hook"),
    *("meta.helm.sh/release-name", "pruneguard.io/mode", "pruneguard.io/teardown", "pruneguard.io/release"),
]
_SYNTAX = [
    *(b"\x00", b"\xff", b'"', b"{", b"]", b": ", b"\t", b"\n", b"\n---\n", b"&a [*a] ", b"*absent "),
    *(
        b"!!binary ",
        b"!!set ",
        b"!!int ",
        b"!!float ",
        b"!!timestamp ",
        b"!own ",
        b"? ",
        b"<<: ",
        b"[" * 2000,
    ),
]
_texts = st.sampled_from(_ODD_TEXT) | st.sampled_from(_WORDS) | st.text(max_size=12)
_keys = st.sampled_from(_KEYS) | _texts
_scalars = st.sampled_from([None, True, False, 0, -1, 2**31, 2**64, 1.5, 1e308]) | _texts
_values = st.recursive(
    _scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_keys, inner, max_size=2),
    max_leaves=3,
)


def _places(value):
    """Each dict and list in a JSON value, with each of its keys or indexes."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def mutated(draw, valid, most=3):
    """A copy in which a few values are replaced, removed or added to."""
    copy = json.loads(json.dumps(valid))
    # Hypothesis favours the first of a list, and here every field deserves the same chance.
    dice = draw(st.randoms(use_true_random=True))
    for _ in range(dice.randint(1, most)):
        if not (places := list(_places(copy))):
            break
        parent, key = dice.choice(places)
        old, change = parent[key], dice.choice(["replace", "remove", "alter", "alter"])
        if change == "remove":
            del parent[key]
        elif change == "replace" or not isinstance(old, dict | list | str):
            parent[key] = draw(_values)
        elif isinstance(old, dict):
            old[draw(_keys)] = draw(_values)
        elif isinstance(old, list):
            old.append(dice.choice([*json.loads(json.dumps(old)), draw(_values)]))
        else:
            parent[key] = dice.choice(["", old]) + draw(_texts)
    return copy


@st.composite
def damaged(draw, valid):
    """These bytes, cut short or with something put in."""
    dice = draw(st.randoms(use_true_random=True))
    starts_of_values = [at + 2 for at in range(len(valid)) if valid.startswith(b": ", at)]
    at = dice.choice([dice.randrange(len(valid)), dice.choice(starts_of_values or [0])])
    if dice.random() < 0.2:
        return valid[:at]
    return valid[:at] + draw(st.sampled_from(_SYNTAX) | st.binary(min_size=1, max_size=4)) + valid[at:]
