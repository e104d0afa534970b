"""What is not a review is refused with the cause. A review that makes no sense is allowed, and says so."""

import contextlib
import http.client
import json
import ssl
import sys

import pytest

from lab.bench.usage import peak_mib
from lab.reviews import review_of
from lab.scenarios.objects import secret
from lab.standins.metadata import manifest

ROUTES = ("/delete", "/observe", "/hooks")
LIMIT = 8 << 20
MIB = b" " * (1 << 20)
VALID = review_of("DELETE", old=secret("unheard-of", "default"))
OPERATOR = {
    "username": "system:serviceaccount:default:operator",
    "extra": {"authentication.kubernetes.io/pod-name": ["operator"]},
}


def with_request(**fields):
    return VALID | {"request": VALID["request"] | fields}


def connect(guard):
    trust = ssl.create_default_context(cadata=guard.ca())
    return contextlib.closing(http.client.HTTPSConnection("127.0.0.1", guard.port, context=trust, timeout=30))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"", "truncated", id="it is empty"),
        pytest.param(b"kind: AdmissionReview", "malformed", id="it is YAML"),
        pytest.param(json.dumps(VALID).encode()[:-20], "truncated", id="it is cut short"),
        pytest.param(json.dumps(VALID).encode().replace(b"admin", b"\xff"), "UTF-8", id="it is not UTF-8"),
        pytest.param(b'{"other":' + b"[" * 100_000, "recursion", id="it is nested without end"),
        pytest.param(b"[]", "got `array`", id="it is a list"),
        pytest.param(VALID | {"kind": "Pod"}, "$.kind", id="it is another kind"),
        pytest.param(
            VALID | {"apiVersion": "admission.k8s.io/v1beta1"}, "v1beta1", id="it is another version"
        ),
        pytest.param(VALID | {"request": None}, "$.request", id="it has no request"),
        pytest.param(with_request(uid=7), "$.request.uid", id="its UID is a number"),
    ],
)
def test_a_body_that_is_not_a_review_gets_400_and_the_cause(guard, body, cause):
    before = guard.metric("pruneguard_bad_requests_total", code="400")

    for answer in (guard.post(route, body) for route in ROUTES):
        assert answer.status == 400
        assert answer.headers["Content-Type"].startswith("text/plain")
        [line] = answer.data.decode().splitlines()
        assert line.startswith("the body is not an AdmissionReview v1: ")
        assert cause in line

    assert guard.metric("pruneguard_bad_requests_total", code="400") == before + len(ROUTES)


def test_another_method_or_path_gets_405_or_404(guard):
    answer = guard.get("/delete")

    assert (answer.status, answer.data) == (405, b"send an AdmissionReview with POST\n")
    assert guard.post("/validate", VALID).status == 404


def test_a_review_of_exactly_8_mib_is_judged(guard):
    answer = guard.post("/delete", json.dumps(VALID).encode().ljust(LIMIT))

    assert answer.json()["response"] == {"allowed": True, "uid": VALID["request"]["uid"]}


@pytest.mark.parametrize(
    ("header", "start"),
    [
        pytest.param(("Content-Length", LIMIT + 1), b"", id="by its declared length, before its first byte"),
        pytest.param(
            ("Transfer-Encoding", "chunked"),
            b"%x\r\n%b\r\n" % (LIMIT + 1, b" " * (LIMIT + 1)),
            id="with no declared length, before its end",
        ),
    ],
)
def test_a_larger_body_is_refused(guard, header, start):
    before = guard.metric("pruneguard_bad_requests_total", code="413")

    with connect(guard) as connection:
        connection.putrequest("POST", "/delete")
        connection.putheader(*header)
        connection.endheaders(start)
        answer = connection.getresponse()

        assert (answer.status, answer.read()) == (413, b"the body is larger than 8 MiB\n")
    assert guard.metric("pruneguard_bad_requests_total", code="413") == before + 1


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory from /proc")
@pytest.mark.parametrize("declared", [True, False], ids=["with a declared length", "without one"])
def test_a_client_that_sends_it_all_anyway_gets_the_cause_and_fills_no_memory(guard, declared):
    before, mib = peak_mib(guard), 128

    with connect(guard) as connection:
        connection.request("POST", "/delete", [MIB] * mib, {"Content-Length": mib << 20} if declared else {})
        answer = connection.getresponse()
        assert (answer.status, b"8 MiB" in answer.read()) == (413, True)
        # An answer on the same connection shows that the server has read all that came before.
        connection.request("POST", "/delete", json.dumps(VALID))
        assert json.load(connection.getresponse())["response"]["allowed"]

    assert peak_mib(guard) - before < mib / 4


@pytest.mark.parametrize(
    ("route", "review", "cause"),
    [
        pytest.param(
            "/delete",
            review_of("DELETE", old=manifest("nowhere.example/v1/Gadget", "one", "default")),
            "unknown-kind",
            id="its kind is not served",
        ),
        pytest.param("/delete", with_request(oldObject=None), "malformed", id="it has no object"),
        pytest.param("/delete", with_request(oldObject="text"), "malformed", id="its object is text"),
        pytest.param("/delete", with_request(oldObject={}), "malformed", id="its object has no metadata"),
        pytest.param(
            "/delete",
            with_request(oldObject={"metadata": {"name": 7}}),
            "malformed",
            id="its name is a number",
        ),
        pytest.param(
            "/delete",
            review_of("DELETE", old=manifest("v1/Namespace", "default"), oldObject={"metadata": {}}),
            "malformed",
            id="the root of a cascade has no name",
        ),
        pytest.param(
            "/hooks", with_request(operation="CREATE", object=[]), "malformed", id="a hook is a list"
        ),
        pytest.param(
            "/observe",
            with_request(operation="UPDATE", userInfo=OPERATOR, object={"metadata": "text"}),
            "malformed",
            id="the metadata of an update is text",
        ),
    ],
)
def test_a_review_that_cannot_be_judged_is_allowed_with_a_warning_and_a_metric(guard, route, review, cause):
    before = guard.metric("pruneguard_unjudged_reviews_total", cause=cause)

    response = guard.post(guard.registered_path(route), review).json()["response"]

    assert (response["allowed"], response["uid"]) == (True, review["request"]["uid"])
    assert response["warnings"][0].startswith("pruneguard let this through unchecked: ")
    assert guard.metric("pruneguard_unjudged_reviews_total", cause=cause) == before + 1
