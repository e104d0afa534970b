"""The types of a review: the API server's `Request`, and pruneguard's `Response`."""

import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec import Raw, Struct

from webhook.graph.fields import Json
from webhook.graph.records import Identity
from webhook.graph.refs import JOB, NAMESPACE, POD, Ref, group_kind
from webhook.profiles.core import account_named

T = TypeVar("T")
# How long to wait for a reviewed write to show in the graph. A review precedes the write, which may fail.
WRITE_WAIT_SECONDS = 5

_POD_NAME, _POD_UID = "authentication.kubernetes.io/pod-name", "authentication.kubernetes.io/pod-uid"
_NULL = Raw(b"null")
# Unless a delete names a propagation policy, the API server orphans the Pods of these kinds.
_ORPHANING = (JOB, "ReplicationController")


class Malformed(Exception):
    """The object in a review cannot be decoded. The message never quotes it, as it may be a Secret."""


class GroupKind(Struct, gc=False):
    """The kind of the object under review."""

    group: str = ""
    kind: str = ""


class SendingPod(NamedTuple):
    """The Pod that has sent a request, and its ServiceAccount."""

    ref: Ref
    uid: str
    account: Ref


class User(Struct, gc=False):
    """Who sent the request: the review's `userInfo`."""

    username: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str]] | None = None

    @property
    def identity(self) -> Identity:
        extra = tuple((key, tuple(values)) for key, values in sorted((self.extra or {}).items()))
        return Identity(self.username, tuple(self.groups or ()), extra)

    @property
    def pod(self) -> SendingPod | None:
        """The Pod to which the sender's token is bound, if it is."""
        account, extra = account_named(self.username), self.extra or {}
        if not (account and extra.get(_POD_NAME)):
            return None
        uid = "".join(extra.get(_POD_UID, ()))
        return SendingPod(Ref(POD, account.namespace, extra[_POD_NAME][0]), uid, account)


class OperationOptions(Struct, rename="camel", gc=False):
    """The fields that pruneguard reads from a request's CreateOptions, UpdateOptions or DeleteOptions."""

    propagation_policy: str | None = None
    orphan_dependents: bool | None = None
    field_manager: str | None = None


class Request(Struct, rename="camel", gc=False):
    """An AdmissionRequest. Its objects stay undecoded: they can be megabytes, and few reviews need them."""

    uid: str
    kind: GroupKind
    operation: str
    name: str = ""
    namespace: str = ""
    user_info: User = msgspec.field(default_factory=User)
    object: Raw = _NULL
    old_object: Raw = _NULL
    options: OperationOptions | None = None
    dry_run: bool | None = False
    # The server always sets the last two, whatever the body says.
    from_api_server: bool = False  # the review was posted to the secret path (see `PathSecret`)
    received_at: float = msgspec.field(default_factory=time.monotonic)

    @property
    def has_effects(self) -> bool:
        """Whether the review may lead to a record, an Event or a delete. Otherwise it is only answered."""
        return self.from_api_server and not self.dry_run

    @property
    def group_kind(self) -> str:
        return group_kind(self.kind.group, self.kind.kind)

    @property
    def field_manager(self) -> str:
        return (self.options.field_manager if self.options else None) or ""

    @property
    def propagation(self) -> str:
        """What a delete does to the objects that its target owns: Background, Foreground or Orphan."""
        options = self.options or OperationOptions()
        if options.orphan_dependents is not None:
            return "Orphan" if options.orphan_dependents else "Background"
        return options.propagation_policy or ("Orphan" if self.group_kind in _ORPHANING else "Background")

    def ref(self, name: str) -> Ref:
        """The object called `name`, of the request's kind and in the request's namespace."""
        kind = self.group_kind
        # In the review of a Namespace, the API server sets `namespace` to the Namespace's own name.
        return Ref(kind, "" if kind == NAMESPACE else self.namespace, name)


def decode_as(raw: Raw, shape: type[T]) -> T:
    """Decode only the fields of a review's object that `shape` declares. Raises `Malformed`."""
    try:
        return msgspec.json.decode(raw, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Malformed("the review's object is malformed") from None


def decode_object(raw: Raw) -> Json:
    """Decode all of a review's object. Raises `Malformed`."""
    body = decode_as(raw, Json)
    if not isinstance(body.get("metadata"), dict):
        raise Malformed("the review's object has no metadata")
    return body


class ReviewOutcome(StrEnum):
    """How a review ended. These are the values of the label `verdict` in `pruneguard_reviews_total`."""

    ALLOW = "allow"
    WARN = "warn"  # allowed, with warnings
    DENY = "deny"
    DEFER = "defer"  # denied as "not found"; the leader deletes the object later
    AUDIT = "audit"  # allowed unchanged, with a report of what enforce mode would have done
    OVERRIDE = "override"  # allowed because of an `allow-delete` annotation
    CONFIRMED = "confirmed"  # allowed because of a `confirm-delete` annotation
    PATCH = "patch"  # allowed, with changes to the object
    UNJUDGED = "unjudged"  # answered without a verdict


class Response(Struct, frozen=True, gc=False):
    """pruneguard's answer to a review. `server.codec` turns it into an AdmissionResponse."""

    outcome: ReviewOutcome = ReviewOutcome.ALLOW
    refusal: str = ""  # if set, the request is denied with this message
    code: int = 403  # the HTTP status that the client gets with a refusal
    warnings: tuple[str, ...] = ()  # of any length: the server wraps them
    audit: dict[str, str] | None = None  # annotations for the API server's audit log
    patch: list[dict[str, Any]] | None = None  # JSON Patch

    @classmethod
    def allowed(cls, warnings: Sequence[str] = ()) -> Self:
        return cls(ReviewOutcome.WARN if warnings else ReviewOutcome.ALLOW, warnings=tuple(warnings))

    @classmethod
    def patched(cls, patch: list[dict[str, Any]], warnings: Sequence[str] = ()) -> Self:
        return cls(ReviewOutcome.PATCH, warnings=tuple(warnings), patch=patch)

    @classmethod
    def audited(cls, annotations: dict[str, str], warnings: Sequence[str]) -> Self:
        return cls(ReviewOutcome.AUDIT, warnings=tuple(warnings), audit=annotations)

    @classmethod
    def denied(cls, message: str, warnings: Sequence[str] = ()) -> Self:
        return cls(ReviewOutcome.DENY, refusal=message, warnings=tuple(warnings))

    @classmethod
    def deferred(cls, message: str, warnings: Sequence[str]) -> Self:
        """A denial with status 404: Helm takes "not found" for a finished delete, and goes on."""
        return cls(ReviewOutcome.DEFER, refusal=message, code=404, warnings=tuple(warnings))


ALLOW = Response()
