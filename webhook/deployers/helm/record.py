"""Decodes and rewrites Helm's release record, which is base64 of gzipped JSON inside a Secret."""

import base64
import re
import zlib
from collections.abc import Mapping
from itertools import islice

import msgspec
from msgspec import Raw, Struct

from webhook.deployers.helm.chart import DISPOSABLE, Chart, Hook, ref_of
from webhook.deployers.helm.documents import BadReleaseRecord, DocumentReader
from webhook.graph.kinds import BUILT_IN
from webhook.graph.refs import ApiKind

MAX_INFLATED_BYTES = 16 * 1024 * 1024
MAX_HOOKS = 500
MAX_HOOK_VALUES = 100_000
MAX_SECRET_BYTES = 1024 * 1024  # the API server's limit
_GZIP = 16 + zlib.MAX_WBITS
_FULL_KINDS = frozenset(kind.partition(".")[0] for kind in DISPOSABLE)
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Run(Struct):
    phase: str = ""
    started_at: str | None = None


class _Hook(Struct):
    manifest: str = ""
    events: tuple[str, ...] | None = None
    weight: int = 0
    delete_policies: tuple[str, ...] | None = None
    last_run: _Run | None = None


class _Release(Struct):
    """The fields of a release record that pruneguard reads.

    The rest, which is most of it, is never decoded.
    """

    name: str
    namespace: str = ""
    manifest: str = ""
    hooks: Raw = Raw(b"null")


class ReleaseRecord:
    """One revision of a Helm release. Its hooks are parsed at once, and its regular objects on demand."""

    def __init__(self, data: str, namespace: str, kinds: Mapping[str, ApiKind]) -> None:
        """`data` is the Secret's `data.release`. Raises `BadReleaseRecord`."""
        self._json = _inflate(data)
        self._kinds = {**BUILT_IN, **kinds}
        self._reader = DocumentReader(_FULL_KINDS)
        try:
            self._release = msgspec.json.decode(self._json, type=_Release)
            self._hooks_json = bytes(self._release.hooks)
            if self._hooks_json.count(b",") > MAX_HOOK_VALUES:
                raise BadReleaseRecord("its hooks hold too many values")
            entries = msgspec.json.decode(self._hooks_json, type=list[_Hook] | None) or []
        except _NOT_JSON:
            raise BadReleaseRecord("it is not the JSON of a Helm release") from None
        if len(entries) > MAX_HOOKS:
            raise BadReleaseRecord(f"it has more than {MAX_HOOKS} hooks")
        # Flux may keep the release record outside the namespace that it installs into.
        self._namespace = self._release.namespace or namespace
        self.hooks = [
            Hook(
                ref_of(body, self._namespace, self._kinds),
                body,
                frozenset(entry.events or ()),
                entry.weight,
                entry.delete_policies or (),
                position,
                _running_since(entry.last_run),
            )
            for position, entry in enumerate(entries)
            # Helm makes a separate hook of each YAML document, so an entry has only one object.
            for body in islice(self._reader.objects(entry.manifest), 1)
        ]

    def chart(self) -> Chart:
        """The hooks and the regular objects. This costs far more than `hooks`. Raises `BadReleaseRecord`."""
        bodies = self._reader.objects(self._release.manifest)
        objects = {ref_of(body, self._namespace, self._kinds): body for body in bodies}
        return Chart(self.hooks, objects, self._kinds)

    def runs_as(self, account: str) -> bool:
        """Whether a Pod spec of a regular object, of whatever kind, names that account."""
        pattern = rf"serviceAccount(?:Name)?[\"']?: *[\"']?{re.escape(account)}(?![\w.-])"
        return re.search(pattern, self._release.manifest) is not None

    def awaits(self, job: str) -> bool:
        """Whether a regular object names that Job, as an init container does that waits for a migration."""
        pattern = rf"\bjobs?(?:-wr|\.batch)?[\"',/\s][\"',\s-]*{re.escape(job)}(?![\w.-])"
        return re.search(pattern, self._release.manifest) is not None

    def rewritten(self, changed: list[Hook]) -> str:
        """A new `data.release` with those hooks' weights and policies. All else is kept byte for byte."""
        try:
            entries = msgspec.json.decode(self._hooks_json, type=list[dict[str, Raw]])
            for hook in changed:
                for field, value in (("weight", hook.weight), ("delete_policies", hook.policies)):
                    if value or field in entries[hook.position]:
                        entries[hook.position][field] = Raw(msgspec.json.encode(value))
            hooks = msgspec.json.encode(entries)
            before, _, after = self._json.rpartition(self._hooks_json)
            content = b"".join((before, hooks, after))
            if bytes(msgspec.json.decode(content, type=_Release).hooks) != hooks:
                raise BadReleaseRecord("its hooks cannot be told from a copy of them")
        except _NOT_JSON:
            raise BadReleaseRecord("it is not the JSON of a Helm release") from None
        for level in (4, 9):
            packed = base64.b64encode(zlib.compress(content, level, _GZIP))
            if len(packed) <= MAX_SECRET_BYTES:
                return base64.b64encode(packed).decode()
        raise BadReleaseRecord("it would no longer fit in a Secret")


def _running_since(run: _Run | None) -> str:
    return (run.started_at or "unknown") if run and run.phase == "Running" else ""


def _inflate(data: str) -> bytes:
    """The JSON in a Secret's `data.release`, which both Helm and the API have encoded in base64."""
    try:
        packed = base64.b64decode(base64.b64decode(data))
        if not packed.startswith(b"\x1f\x8b"):
            return packed  # Helm reads plain JSON too
        inflater = zlib.decompressobj(_GZIP)
        content = inflater.decompress(packed, MAX_INFLATED_BYTES + 1)
    except (ValueError, zlib.error):
        raise BadReleaseRecord("it is not base64 of gzip") from None
    if len(content) > MAX_INFLATED_BYTES:
        raise BadReleaseRecord(f"it inflates past {MAX_INFLATED_BYTES >> 20} MiB")
    if not inflater.eof or inflater.unused_data:
        raise BadReleaseRecord("its gzip stream is cut short, or has more after it")
    return content
