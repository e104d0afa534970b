"""Warnings are cut to what the API server passes on."""

import json

from webhook.admission.review import Response
from webhook.server.codec import encode_response


def sent(*warnings):
    return json.loads(encode_response("uid", Response.allowed(warnings)))["response"]["warnings"]


def test_long_warnings_keep_their_cause_and_their_advice_within_4096_characters():
    lines = sent("the cause", *(f"{number} {'x' * 100}" for number in range(100)), "  kubectl get pods")

    assert sum(map(len, lines)) < 4096
    assert (lines[0], lines[-1]) == ("the cause", "  kubectl get pods")
    assert f"[{102 - len(lines) + 1} more lines are left out here]" in lines


def test_a_line_that_repeats_is_made_distinct_without_looking_different():
    lines = sent("Then run:", "  helm a", "Then run:", "  helm b", "Then run:")

    assert len(set(lines)) == 5
    assert [line.rstrip() for line in lines[::2]] == ["Then run:"] * 3
