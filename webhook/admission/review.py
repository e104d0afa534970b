"""An admission request, and the answer to it."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from webhook.graph.fields import Json
from webhook.graph.refs import NAMESPACE, Ref, group_kind

Outcome = Literal["allow", "warn", "deny", "defer", "audit", "override", "patch", "unjudged"]
T = TypeVar("T")
_NULL = Raw(b"null")


class Malformed(Exception):
    """A review's object is not an object. The text never quotes it."""


class GroupKind(Struct, gc=False):
    group: str = ""
    kind: str = ""


class User(Struct, gc=False):
    username: str = ""
    extra: dict[str, list[str]] | None = None


class Options(Struct, rename="camel", gc=False):
    propagation_policy: str | None = None
    orphan_dependents: bool | None = None
    field_manager: str | None = None


class Request(Struct, rename="camel", gc=False):
    """The objects stay undecoded: most reviews need little of them, and they can be megabytes."""

    uid: str
    kind: GroupKind
    operation: str
    name: str = ""
    namespace: str = ""
    user_info: User = msgspec.field(default_factory=User)
    object: Raw = _NULL
    old_object: Raw = _NULL
    options: Options | None = None
    dry_run: bool | None = False

    @property
    def group_kind(self) -> str:
        return group_kind(self.kind.group, self.kind.kind)

    @property
    def field_manager(self) -> str:
        return (self.options.field_manager if self.options else None) or ""

    def ref(self, name: str) -> Ref:
        kind = self.group_kind
        # The API server gives a Namespace its own name as its namespace.
        return Ref(kind, "" if kind == NAMESPACE else self.namespace, name)


def decode_as(raw: Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Malformed("the review's object is malformed") from None


def decode_object(raw: Raw) -> Json:
    body = decode_as(raw, Json)
    if not isinstance(body.get("metadata"), dict):
        raise Malformed("the review's object has no metadata")
    return body


class Answer(Struct, frozen=True, gc=False):
    outcome: Outcome = "allow"
    refusal: str = ""  # if set, the request is denied with this message
    code: int = 403
    warnings: tuple[str, ...] = ()  # any length: the server wraps them
    audit: dict[str, str] | None = None
    patch: list[dict[str, Any]] | None = None  # JSON Patch


ALLOW = Answer()
