"""Preflight's checks of RBAC: bindings to nothing, and kubectl commands that an account may not run."""

from collections.abc import Iterator

from webhook.deployers.helm.chart import Chart, Hook
from webhook.formatting.remarks import Remark
from webhook.graph import refs
from webhook.graph.fields import Json, dig, items, text
from webhook.graph.grants import Grant, grants
from webhook.graph.graph import Graph
from webhook.graph.kinds import BUILT_IN
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.hooks.preflight.kubectl import UNKNOWN, Call, calls
from webhook.profiles.podspec import containers

_DEFAULT_ROLES = frozenset(
    {"cluster-admin", "admin", "edit", "view", "extension-apiserver-authentication-reader"}
)
# Objects of these kinds often outlast their delete, while Kubernetes or a cloud controller cleans up.
_SLOW_TO_DELETE = frozenset(
    {refs.POD, refs.NAMESPACE, refs.CRD, refs.SERVICE, "Node", "PersistentVolume", "PersistentVolumeClaim"}
    | {"Ingress.networking.k8s.io", "VolumeAttachment.storage.k8s.io"}
)


def exists(live: Graph | None, ref: Ref) -> bool | None:
    """Whether the cluster has the object. None if there is no cluster, or the kind cannot be listed."""
    return live.get(ref) is not None if live is not None and live.knows(ref.kind) else None


def check_binding(chart: Chart, binding: Node, live: Graph | None) -> Iterator[Remark]:
    """Findings for a binding whose role does not exist, or a hook binding none of whose accounts do."""
    for role in binding.targets(LinkType.USES):
        found = exists(live, role)
        # Kubernetes or its distribution supplies these roles in every cluster.
        supplied = role.name in _DEFAULT_ROLES or role.name.startswith("system:")
        if not role.name or chart.defines(role) or found or (found is None and supplied):
            continue
        namesakes = [ref for ref, _ in chart.bodies() if ref.kind in refs.ROLES and ref.name == role.name]
        hint = f" The release has {namesakes[0]}, which this binding does not refer to." if namesakes else ""
        yield Remark(
            "binding-role-missing",
            "warning" if found is None else "error",
            binding.ref,
            f"{binding.ref} grants nothing: {role} is {_where_missing(found)}.{hint}",
            f"Add that {role.short_kind}, or correct roleRef.",
            ("roleRef",),
        )
    accounts = [ref for ref in binding.targets(LinkType.BINDS) if ref.kind == refs.ACCOUNT and ref.name]
    known = (ref.name == "default" or chart.defines(ref) or exists(live, ref) for ref in accounts)
    if chart.hooks_at(binding.ref) and accounts and not any(known):
        yield Remark(
            "binding-account-missing",
            "warning",
            binding.ref,
            f"{binding.ref} binds nobody: {accounts[0]} is {_where_missing(exists(live, accounts[0]))}.",
            "Add that ServiceAccount, or correct the subject's name and namespace.",
            ("subjects",),
        )


def check_names(binding: Ref, body: Json) -> Iterator[Remark]:
    """Findings for a binding that the API server rejects, as when a template has left a name empty."""
    subjects = items(body, "subjects")
    accounts = [one for one in subjects if text(one, "kind") == refs.ACCOUNT and not binding.namespace]
    for field, is_lacking, lacks in (
        ("roleRef", not text(body, "roleRef", "name"), "its roleRef has no name"),
        ("subjects", not all(text(one, "name") for one in subjects), "a subject has no name"),
        (
            "subjects",
            not all(text(one, "namespace") for one in accounts),
            "an account in it has no namespace",
        ),
    ):
        if is_lacking:
            message = f"The API server rejects {binding}: {lacks}."
            yield Remark("binding-invalid", "error", binding, message, "Fill that in.", (field,))


def _where_missing(found: bool | None) -> str:
    return "not in the release" if found is None else "in neither the release nor the cluster"


def _grants(chart: Chart, account: Ref, live: Graph | None) -> list[Grant] | None:
    """An account's bindings with their roles, or None if some of its rules cannot be known.

    Where both the chart and the cluster have an object, the chart's version counts.
    """
    if live is not None and not all(map(live.knows, refs.ROLES | refs.BINDINGS)):
        return None
    bindings = [grant.binding for grant in grants(chart.graph, account)]
    if live is not None:
        bindings += [one.binding for one in grants(live, account) if not chart.defines(one.binding.ref)]
    aggregated = {ref for ref, body in chart.bodies() if dig(body, "aggregationRule")}
    account_grants = []
    for binding in bindings:
        for ref in binding.targets(LinkType.USES):
            role = chart.graph.get(ref) or (live.get(ref) if live is not None else None)
            if ref in aggregated or (role is None and live is None):
                return None
            account_grants.append(Grant(binding, role))
    return account_grants


def _permits(account_grants: list[Grant], call: Call, verb: str) -> bool:
    # A shell variable or a label selector may yield exactly the names in a rule's `resourceNames`, so that
    # limit is ignored for them.
    any_name = call.name == UNKNOWN or (not call.name and verb not in ("list", "create"))
    return any(
        (rule._replace(names=()) if any_name else rule).allows(
            verb, call.kind.group, call.resource, call.name
        )
        for grant in account_grants
        if call.namespace == UNKNOWN or grant.applies_in(_scope(call))
        for rule in grant.rules
    )


def _scope(call: Call) -> str:
    """The namespace in which a call is authorised. For a request on one Namespace, it is that Namespace."""
    return call.name if call.kind.kind == refs.NAMESPACE and call.name != UNKNOWN else call.namespace


def _is_deleted_at_once(kind: str) -> bool:
    """Whether a delete of this kind normally finishes at once. Manifests do not show added finalizers."""
    return kind in BUILT_IN and kind not in _SLOW_TO_DELETE


def check_commands(chart: Chart, hook: Hook, live: Graph | None) -> Iterator[Remark]:
    """Findings for the kubectl commands in a hook that its account's RBAC does not cover."""
    made = [call for one in containers(hook.pod_spec) for call in calls(one, hook.ref.namespace, chart.kinds)]
    own = chart.defines(hook.account)
    if (
        not made
        or (live is None and not own)
        or (account_grants := _grants(chart, hook.account, live)) is None
    ):
        return
    for call in dict.fromkeys(made):
        missing = [verb for verb in (*call.verbs, *call.waiting) if not _permits(account_grants, call, verb)]
        only_waiting = set(missing) <= set(call.waiting)
        # Without `get`, `kubectl delete` does not wait at all, so it cannot hang.
        if not missing or (only_waiting and not _permits(account_grants, call, "get")):
            continue
        polls = missing == ["watch"]  # kubectl then lists again and again, and does finish
        certain = call.certain and not polls and not (only_waiting and _is_deleted_at_once(call.kind.kind))
        verbs = ", ".join(missing)
        resource = f"{call.resource} ({call.kind.group})" if call.kind.group else call.resource
        trouble = "logs errors as it waits" if polls else "hangs whenever the object lingers"
        effect = trouble if only_waiting else "fails"
        role = "ClusterRole" if not call.namespace else "Role"
        where = f" in {call.namespace}" if call.namespace not in ("", UNKNOWN) else ""
        yield Remark(
            "hook-verbs",
            "error" if certain and (own or live is not None) else "warning",
            hook.ref,
            f"{hook.ref} runs `{call.command}`, which {effect}: "
            f"{hook.account} may not {verbs} {resource}{where}.",
            f"Grant {verbs} in a {role}{', or pass --wait=false' if only_waiting else ''}.",
            (*spec_path(hook), "containers"),
        )


def spec_path(hook: Hook) -> tuple[str, ...]:
    """The path of the Pod spec in a hook Job or Pod."""
    return ("spec",) if hook.ref.kind == refs.POD else ("spec", "template", "spec")
