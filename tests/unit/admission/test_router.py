"""A fault in pruneguard itself never denies a request."""

import asyncio
import json
from types import SimpleNamespace

from prometheus_client import REGISTRY

from lab.reviews import review_of
from lab.scenarios.helm.chartparts import manifest
from webhook.admission.router import DELETE, Router
from webhook.server.codec import decode_review


def test_an_internal_error_is_allowed_with_a_warning_and_a_metric():
    def errors():
        return (
            REGISTRY.get_sample_value("pruneguard_unjudged_reviews_total", {"cause": "internal-error"}) or 0
        )

    request = decode_review(json.dumps(review_of("DELETE", old=manifest("v1", "Secret", "a", "b"))).encode())
    broken, before = SimpleNamespace(ready=True, graph=None), errors()

    answer = asyncio.run(Router(broken).review(DELETE, request))

    assert not answer.refusal
    assert "an internal error" in answer.warnings[0]
    assert errors() == before + 1
