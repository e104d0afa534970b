"""The webhooks in the two configurations: those that are installed, and those that the server derives.

The installed ones are defined in webhook-rules.yaml, a link to the chart's file. They select namespaces by
label. The server adds copies of them for the namespaces and kinds that no label selects.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import NamedTuple

from webhook.graph.fields import Json, items, text
from webhook.graph.names import MODE, Mode
from webhook.graph.refs import KUBE_SYSTEM
from webhook.manifests.syntax import parse
from webhook.runtime.context import REGISTRATION

NAME = REGISTRATION.name  # of both configurations, and of the Service
PROTECT_ROUTE = "protect"
DELETE = "delete.pruneguard.io"
LABELLED_DELETE = "labelled.delete.pruneguard.io"
OBSERVE = "observe.pruneguard.io"
HOOKS = "hooks.pruneguard.io"
# These webhooks are written by the server alone. A selector or a list of rules can only be replaced as a
# whole, so what changes at run time cannot be in a webhook that Helm or Flux applies.
LINKED_DELETE = "linked.delete.pruneguard.io"
LINKED_OBSERVE = "linked.observe.pruneguard.io"
LINKED_HOOKS = "linked.hooks.pruneguard.io"
PROFILE_ROOTS = "roots.delete.pruneguard.io"
OWN_NAMESPACE = "own.delete.pruneguard.io"
SYSTEM_DELETE = "system.delete.pruneguard.io"
SERVER_OWNED = frozenset(
    {LINKED_DELETE, LINKED_OBSERVE, LINKED_HOOKS, PROFILE_ROOTS, OWN_NAMESPACE, SYSTEM_DELETE}
)
MAX_SYSTEM_OBJECTS = 300  # they are named in one CEL expression, whose length the API server limits

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_OPTED_IN = [Mode.ENFORCE.value, Mode.AUDIT.value]
_IS_LISTED = (
    "oldObject != null && "
    "(request.resource.group + '/' + request.resource.resource + '/' + oldObject.metadata.name) in "
)
# The kubelets, the control plane, its controllers and the add-on manager.
_IS_NOT_KUBERNETES = (
    "has(request.userInfo.username) && !request.userInfo.username.matches("
    "'^system:(node:|kube-|apiserver$|addon-manager$|serviceaccount:kube-system:.*-(controller|collector)$)')"
)


class ExtraMatches(NamedTuple):
    """The namespaces and kinds that need reviews, but that the installed webhooks do not match."""

    # The linked namespaces: those that hold a provider, and `inheriting`.
    linked: frozenset[str] = frozenset()
    # The namespaces with a mode from an annotation or a release, not a label.
    inheriting: frozenset[str] = frozenset()
    roots: frozenset[str] = frozenset()  # the cascade roots of users' profiles, as `<group>/<plural>`
    system: frozenset[str] = frozenset()  # controllers' objects in kube-system, as `<group>/<plural>/<name>`


def route_of(webhook: Json) -> str:
    """The route that answers a webhook: `delete` for `linked.delete.pruneguard.io`."""
    return str(webhook["name"]).removesuffix(".pruneguard.io").rpartition(".")[2]


@cache
def _rules_as_json() -> str:
    """The file is parsed once, and kept as text so that each caller gets objects of its own."""
    return json.dumps(parse(Path(__file__).with_name("webhook-rules.yaml").read_text())[0])


def _installed(
    section: str,
    namespace: str,
    failure_policy: str,
    *,
    audit_only: bool = False,
    profile_kinds: Iterable[str] = (),
) -> list[Json]:
    """The webhooks of an installation in `namespace`, without their `clientConfig`.

    `profile_kinds` are the kinds that the user's profiles call irreplaceable.
    """
    filled = Template(_rules_as_json()).safe_substitute(
        namespace=namespace,
        failurePolicy=failure_policy,
        protectionPolicy="Ignore" if audit_only else "Fail",
        profileKinds="".join(f", '{kind}'" for kind in sorted(profile_kinds)),
    )
    return items(json.loads(filled), section)


validating = partial(_installed, "validating")
mutating = partial(_installed, "mutating")


@cache
def _delete_webhook() -> Json:
    return next(webhook for webhook in validating("", "") if webhook["name"] == DELETE)


def delete_timeout_seconds() -> int:
    """How long the API server waits for the review of a delete."""
    return int(_delete_webhook()["timeoutSeconds"])


def built_in_roots() -> frozenset[str]:
    """The namespaced cascade roots that the installed webhooks match everywhere, as `<group>/<plural>`."""
    return _resources(rule for rule in _delete_webhook()["rules"] if rule["scope"] == "Namespaced")


def server_owned(installed: Iterable[Json], extra: ExtraMatches) -> list[Json]:
    """Copies of the installed webhooks that match `extra`.

    No request matches both a copy and its original.
    """
    copies = {
        LABELLED_DELETE: (LINKED_DELETE, extra.linked),
        OBSERVE: (LINKED_OBSERVE, extra.inheriting),
        HOOKS: (LINKED_HOOKS, extra.linked),
    }
    owned = []
    for webhook in installed:
        name, namespaces = copies.get(webhook["name"], ("", frozenset()))
        if namespaces:
            # A namespace selector matches every cluster-scoped object, and the original webhook has those.
            rules = [rule | {"scope": "Namespaced"} for rule in webhook["rules"]]
            selector = _unlabelled(webhook, "In", namespaces)
            owned.append(webhook | {"name": name, "rules": rules, "namespaceSelector": selector})
        if webhook["name"] == LABELLED_DELETE and extra.roots:
            rules = delete_rules(extra.roots, "Namespaced")
            selector = _unlabelled(webhook, "NotIn", extra.linked)
            owned.append(webhook | {"name": PROFILE_ROOTS, "rules": rules, "namespaceSelector": selector})
        if webhook["name"] == LABELLED_DELETE and extra.system:
            owned.append(_for_system_objects(webhook, extra.system))
    return owned


def _for_system_objects(labelled: Json, objects: Collection[str]) -> Json:
    """The only webhook for kube-system. It matches these objects by name, and never fails closed."""
    terms = items(labelled, "namespaceSelector", "matchExpressions")
    others = [term for term in terms if term["key"] not in (MODE, _NAMESPACE_NAME)]
    return labelled | {
        "name": SYSTEM_DELETE,
        "failurePolicy": "Ignore",
        "rules": delete_rules({one.rpartition("/")[0] for one in objects}, "Namespaced"),
        "namespaceSelector": {"matchExpressions": [*others, _term(_NAMESPACE_NAME, "In", [KUBE_SYSTEM])]},
        "matchConditions": [
            {"name": "is-listed", "expression": _IS_LISTED + json.dumps(sorted(objects), ensure_ascii=False)},
            {"name": "not-from-kubernetes", "expression": _IS_NOT_KUBERNETES},
        ],
    }


def for_own_namespace(installed: Iterable[Json], namespace: str) -> list[Json]:
    """The webhook that warns whoever deletes pruneguard's own Namespace. It never fails closed."""
    changes = {
        "name": OWN_NAMESPACE,
        "rules": delete_rules(["/namespaces"], "Cluster"),
        "namespaceSelector": {"matchExpressions": [_term(_NAMESPACE_NAME, "In", [namespace])]},
        "failurePolicy": "Ignore",
    }
    return [webhook | changes for webhook in installed if webhook["name"] == DELETE]


def extra_matches_in(live: Iterable[Json]) -> ExtraMatches:
    """The `extra` that `server_owned` was given, read back from a configuration's webhooks."""
    found = {webhook["name"]: webhook for webhook in live}

    def namespaces(*names: str) -> frozenset[str]:
        return frozenset(
            value
            for name in names
            for term in items(found, name, "namespaceSelector", "matchExpressions")
            if (term["key"], term["operator"]) == (_NAMESPACE_NAME, "In")
            for value in term["values"]
        )

    roots = _resources(items(found, PROFILE_ROOTS, "rules"))
    listed = text(found, SYSTEM_DELETE, "matchConditions", "0", "expression")
    system = frozenset(json.loads(listed.removeprefix(_IS_LISTED)) if listed.startswith(_IS_LISTED) else ())
    return ExtraMatches(namespaces(LINKED_DELETE, LINKED_HOOKS), namespaces(LINKED_OBSERVE), roots, system)


def _resources(rules: Iterable[Json]) -> frozenset[str]:
    return frozenset(f"{rule['apiGroups'][0]}/{plural}" for rule in rules for plural in rule["resources"])


def delete_rules(resources: Iterable[str], scope: str) -> list[Json]:
    """Rules that match the deletes of `resources`, each written `<group>/<plural>`."""
    by_group = defaultdict(list)
    for resource in sorted(resources):
        group, _, plural = resource.partition("/")
        by_group[group].append(plural)
    return [
        {
            "operations": ["DELETE"],
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": plurals,
            "scope": scope,
        }
        for group, plurals in by_group.items()
    ]


def _term(key: str, operator: str, values: list[str]) -> Json:
    return {"key": key, "operator": operator, "values": values}


def _unlabelled(labelled: Json, operator: str, namespaces: Collection[str]) -> Json:
    """The webhook's selector, changed to match namespaces that have no opt-in label. Its exclusions stay.

    `operator` is `In` to match only `namespaces`, or `NotIn` to match all but those.
    """
    selector: Json = labelled["namespaceSelector"]
    terms = [term for term in items(selector, "matchExpressions") if term["key"] != MODE]
    terms.append(_term(MODE, "NotIn", _OPTED_IN))
    if namespaces:
        terms.append(_term(_NAMESPACE_NAME, operator, sorted(namespaces)))
    return selector | {"matchExpressions": terms}
