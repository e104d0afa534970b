"""Decodes an AdmissionReview v1 into a `Request`, and encodes a `Response` as one."""

import base64
import textwrap
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

import msgspec
from msgspec import Struct

from webhook.admission.review import ALLOW, Request, Response
from webhook.formatting.text import WARNING_WIDTH, printable
from webhook.graph.fields import Json

# The API server passes on 4,096 characters of warnings for a request. This leaves some for other webhooks.
WARNING_CHARACTERS = 3600
_LEFT_OUT = "[{count} more lines are left out here]"
_REASONS = {403: "Forbidden", 404: "NotFound", 503: "ServiceUnavailable"}
_ENVELOPE = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
_ALLOWED = (
    b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true,"uid":%b}}'
)


class NotAReview(Exception):
    """The body of an HTTP request is not an AdmissionReview v1."""


class _Review(Struct, rename="camel", gc=False):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


_decode, _encode = msgspec.json.Decoder(_Review).decode, msgspec.json.Encoder().encode


def decode_review(body: bytes) -> Request:
    try:
        return _decode(body).request
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise NotAReview(f"the body is not an AdmissionReview v1: {str(error)[:200]}") from None


def encode_response(uid: str, response: Response) -> bytes:
    """The AdmissionReview that answers request `uid`. A plain allow uses a template, for speed."""
    if response is ALLOW:
        return _ALLOWED % _encode(uid)
    fields: Json = {"uid": uid, "allowed": not response.refusal}
    if response.refusal:
        reason = _REASONS.get(response.code, "Forbidden")
        fields["status"] = {"code": response.code, "reason": reason, "message": response.refusal}
    if response.warnings:
        fields["warnings"] = _distinct(_fitted(list(_wrapped(response.warnings))))
    if response.audit:
        fields["auditAnnotations"] = response.audit
    if response.patch:
        fields["patchType"] = "JSONPatch"
        fields["patch"] = base64.b64encode(_encode(response.patch)).decode()
    return _encode({**_ENVELOPE, "response": fields})


def _wrapped(warnings: tuple[str, ...]) -> Iterator[str]:
    """Split warnings into short lines, as the API server sends each one as an HTTP header.

    A suggested command is not wrapped, so that it can be pasted.
    """
    for line in (printable(line) for warning in warnings for line in warning.split("\n")):
        if line.lstrip().startswith(
            ("kubectl ", "helm ", "pruneguard plan ", "pruneguard confirm ", "pruneguard restore ")
        ):
            yield line
        else:
            yield from textwrap.wrap(
                line, WARNING_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )


def _fitted(lines: list[str]) -> list[str]:
    """Leave out the middle of warnings that are too long. They begin with the cause, and end with advice."""
    if sum(map(len, lines)) <= WARNING_CHARACTERS:
        return lines
    head, tail = (
        sum(size <= WARNING_CHARACTERS // 2 for size in accumulate(map(len, half)))
        for half in (lines, reversed(lines))
    )
    return [*lines[:head], _LEFT_OUT.format(count=len(lines) - head - tail), *lines[len(lines) - tail :]]


def _distinct(lines: list[str]) -> list[str]:
    """The API server drops a warning that repeats another, so each repeat gets one more trailing space."""
    return [line + " " * lines[:number].count(line) for number, line in enumerate(lines)]
