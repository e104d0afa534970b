"""Reads how far Argo CD has got with an Application or an ApplicationSet."""

import re
from collections.abc import Iterator
from sys import intern

from webhook.graph.fields import Json, dig, is_true, items, mapping, spec_written_at, text, texts, timestamp
from webhook.graph.names import DENIAL_MARK
from webhook.graph.node import Node
from webhook.graph.refs import Ref, group_kind
from webhook.graph.syncs import APPLICATION, APPLICATION_SET, Generation, Operation, Phase, Sync

REFRESH = "argocd.argoproj.io/refresh"
SET_REFRESH = "argocd.argoproj.io/application-set-refresh"
# A set's status does not say when it was generated. So pruneguard writes this beside `SET_REFRESH`, which the
# controller removes once it has.
REQUESTED_AT = "pruneguard.io/refresh-requested-at"
CANNOT_RENDER = "ComparisonError"
_FAILURES = ("InvalidSpecError", CANNOT_RENDER)
_BEFORE_HOST = re.compile(r"^(\w+://)?([^/]*@)?")


def read_sync(node: Node, body: Json) -> None:
    node.details = sync_of(body)


def read_generation(node: Node, body: Json) -> None:
    node.details = generation_of(body)


def sync_of(body: Json) -> Sync:
    spec, status = mapping(body, "spec"), mapping(body, "status")
    compared, state = mapping(status, "sync"), mapping(status, "operationState")
    failures = (one for one in items(status, "conditions") if text(one, "type") in _FAILURES)
    failure = next(failures, None)
    # If Argo CD cannot render the sources, it marks every object as one to prune.
    resources = [] if failure or text(compared, "status") == "Unknown" else items(status, "resources")
    # It marks each live hook too, but prunes none.
    to_prune = frozenset(
        _ref(one) for one in resources if dig(one, "requiresPruning") is True and not dig(one, "hook")
    )
    children = (
        _ref(one) for one in resources if text(one, "status") == "OutOfSync" and _is_root(_ref(one).kind)
    )
    operation, revisions = _operation(body, to_prune), _revisions(compared)
    compared_at, sources = timestamp(status, "reconciledAt"), _sources(compared.get("comparedTo"))
    is_compared_since = not operation.is_open and compared_at > timestamp(state, "finishedAt")
    is_new_spec = _rendered_from(spec) != _rendered_from(compared.get("comparedTo")) or not compared_at
    # With a source hydrator, the spec has no source to tell by.
    is_compared_alike = operation.revisions == revisions and not (is_new_spec and _sources(spec))
    automated = dig(spec, "syncPolicy", "automated")
    is_automated = automated is not None and dig(automated, "enabled") is not False
    # pruneguard starts a sync that prunes only on a status that is current.
    is_resend = operation.is_own and operation.prunes
    if not is_automated and operation.revisions != revisions and _is_rollback(status, operation):
        # The status is about the newest revision, so only the sync itself knows what the older one lacks.
        named = operation.selected if is_resend else ()
        to_prune = operation.denied.union(operation.skipped, named)
        is_resend = bool(named)
    return Sync(
        controller_namespace=intern(
            text(status, "controllerNamespace") or text(body, "metadata", "namespace")
        ),
        is_automated=is_automated,
        heals=is_automated and dig(automated, "selfHeal") is True,
        brake=_brake(body, operation, prunes=is_automated and dig(automated, "prune") is True),
        is_skipped=text(body, "metadata", "annotations", "argocd.argoproj.io/skip-reconcile") == "true",
        changed_at=spec_written_at(body) if is_new_spec else 0.0,
        repositories=frozenset(filter(None, map(_repository, _sources(spec)))),
        charts=frozenset(
            f"{text(one, 'repoURL')} {text(one, 'chart')}" for one in _sources(spec) if text(one, "chart")
        ),
        revisions=revisions,
        commits=frozenset(
            pair for pair in zip(map(_repository, sources), revisions, strict=False) if pair[0]
        ),
        compared_at=compared_at,
        is_refresh_requested=REFRESH in mapping(body, "metadata", "annotations"),
        is_current=not (failure or text(compared, "status") == "Unknown")
        and (is_compared_alike or is_compared_since or is_resend),
        failure=intern(text(failure, "type")),
        failing_since=timestamp(failure, "lastTransitionTime"),
        deployed_at=max((timestamp(one, "deployedAt") for one in items(status, "history")), default=0.0),
        to_prune=to_prune,
        unapplied=tuple(ref for ref in children if ref not in to_prune),
        operation=operation,
    )


def generation_of(body: Json) -> Generation:
    annotations = mapping(body, "metadata", "annotations")
    return Generation(
        repositories=frozenset(_generated_from(items(body, "spec", "generators"))),
        changed_at=spec_written_at(body),
        requested_at=timestamp(annotations, REQUESTED_AT),
        is_refresh_requested=SET_REFRESH in annotations,
        has_failed=is_true(body, "ErrorOccurred"),
    )


def last_operation(body: Json) -> Json:
    """The operation that Argo CD is about to begin, or else the running or the last one.

    Argo CD reads `.operation` only in order to begin, and from then on its copy in the status. The two differ
    if a retry has overwritten that copy just as pruneguard started a sync.
    """
    state = mapping(body, "status", "operationState")
    has_begun = text(state, "phase") in ("Running", "Terminating")
    return (not has_begun and mapping(body, "operation")) or mapping(state, "operation")


def has_timed_out(state: Json) -> bool:
    """Whether the controller has ended this `operationState`, because its `startedAt` is too long ago."""
    return "triggered by controller sync timeout" in text(state, "message")


def own_mark(started_at: str) -> Json:
    """The entry of an operation's `info` that says that pruneguard has started it.

    Argo CD stores an operation by a merge patch, so it can inherit the last one's `info`. The time tells.
    """
    return {"name": "Continued by pruneguard", "value": started_at}


def _operation(body: Json, to_prune: frozenset[Ref]) -> Operation:
    state, requested, phase = mapping(body, "status", "operationState"), last_operation(body), _phase(body)
    # Until the first step of an operation has ended, the result may be that of the one before.
    result = mapping(state, "syncResult") if phase is not Phase.RUNNING else {}
    outcomes = [(_ref(one), text(one, "status"), text(one, "message")) for one in items(result, "resources")]
    # A result gives a cluster-scoped object that was applied the namespace of the destination.
    applied = (
        one for ref, status, _ in outcomes if status == "Synced" for one in (ref, ref._replace(namespace=""))
    )
    strategies = mapping(requested, "sync", "syncStrategy").values()
    is_running = phase is Phase.RUNNING and text(state, "phase") != "Terminating"
    is_dry_run = dig(requested, "sync", "dryRun") is True
    return Operation(
        phase=phase,
        revisions=_revisions(result or mapping(requested, "sync")),
        prunes=dig(requested, "sync", "prune") is True and not is_dry_run,
        is_dry_run=is_dry_run,
        forces=any(dig(one, "force") is True for one in strategies),
        is_own=own_mark(text(state, "startedAt")) in items(requested, "info"),
        is_automated=dig(requested, "initiatedBy", "automated") is True,
        selected=frozenset(map(_ref, items(requested, "sync", "resources"))),
        started_at=timestamp(state, "startedAt"),
        awaits_health=is_running and text(state, "message").startswith("waiting for healthy"),
        can_be_repeated=all(read(state.get("syncResult")) for read in (_revisions, _sources)),
        denied=frozenset(ref for ref, _, message in outcomes if DENIAL_MARK in message),
        skipped=frozenset(ref for ref, _, message in outcomes if message == "ignored (requires pruning)"),
        kept=frozenset(ref for ref, _, message in outcomes if message == "ignored (no prune)"),
        applied=to_prune.intersection(applied),
    )


def _brake(body: Json, operation: Operation, *, prunes: bool) -> str:
    """What has been set against pruning since the last sync. `prunes` is of the automated policy."""
    if operation.is_automated and (operation.prunes or operation.is_own) and not prunes:
        return "no longer prunes automatically"
    synced = texts(last_operation(body), "sync", "syncOptions")
    added = {*texts(body, "spec", "syncPolicy", "syncOptions")}.difference(synced)
    return next((f"has {one} now" for one in ("Prune=false", "Prune=confirm") if one in added), "")


def _is_rollback(status: Json, operation: Operation) -> bool:
    """Whether the sync is of revisions that were deployed before, and that others have followed."""
    deployed = [_revisions(one) for one in items(status, "history")]
    later = deployed[deployed.index(operation.revisions) :] if operation.revisions in deployed else []
    return len(set(later)) > 1 and not operation.is_dry_run


def _phase(body: Json) -> Phase:
    state = mapping(body, "status", "operationState")
    phase = text(state, "phase")
    if mapping(body, "operation"):
        return Phase.RETRYING if phase == "Running" and text(state, "finishedAt") else Phase.RUNNING
    if text(state, "message").startswith("Operation terminat") and not has_timed_out(state):
        return Phase.TERMINATED
    return {"": Phase.NONE, "Succeeded": Phase.SUCCEEDED}.get(phase, Phase.FAILED)


def _ref(entry: object) -> Ref:
    kind = group_kind(text(entry, "group"), text(entry, "kind"))
    return Ref(kind, text(entry, "namespace"), text(entry, "name"))


def _is_root(kind: str) -> bool:
    return kind in (APPLICATION, APPLICATION_SET)


def _sources(part: object) -> list[Json]:
    single = [mapping(part, "source")] if text(part, "source", "repoURL") else []
    return items(part, "sources") or single


def _rendered_from(part: object) -> object:
    """What decides an Application's objects, beside the revisions."""
    return _without_defaults(_sources(part)), text(part, "destination", "namespace")


def _revisions(part: object) -> tuple[str, ...]:
    return tuple(map(intern, texts(part, "revisions") or filter(None, [text(part, "revision")])))


def _repository(source: object) -> str:
    """A Git repository's host and path, which are the same for HTTPS and SSH. Empty for a chart's."""
    address = _BEFORE_HOST.sub("", text(source, "repoURL").lower()).replace(":", "/")
    return "" if text(source, "chart") else intern(address.rstrip("/").removesuffix(".git"))


def _generated_from(generators: list[Json]) -> Iterator[str]:
    for generator in generators:
        if repository := _repository(dig(generator, "git")):
            yield repository
        for combining in ("matrix", "merge"):
            yield from _generated_from(items(generator, combining, "generators"))


def _without_defaults(value: object) -> object:
    """The value without its empty fields, which Argo CD drops as it copies a source into the status."""
    if isinstance(value, dict):
        return {key: kept for key, one in value.items() if (kept := _without_defaults(one))}
    return [*map(_without_defaults, value)] if isinstance(value, list) else value
