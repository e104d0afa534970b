"""How helm-controller deletes: in an upgrade, and when it uninstalls a release to install it anew."""

from collections.abc import Iterator

from webhook.diff.predict.force import is_refused
from webhook.diff.predict.pruner import PruneSettings
from webhook.diff.predict.report import Trigger
from webhook.diff.predict.stateful_sets import STATEFUL_SET
from webhook.diff.render.model import OWN, Comparison, Object, Reason, Root, Unknown
from webhook.diff.render.release_inputs import release_of
from webhook.diff.render.releases import helm_marks, is_in_release
from webhook.graph.fields import Json, dig, mapping, text
from webhook.graph.refs import CLAIM, HELM_RELEASE, Ref
from webhook.graph.syncs import APPLICATION


class ReleasePruner:
    """The `Pruner` of Flux's HelmReleases."""

    naming_fields: tuple[str, ...] = ()  # See `is_reinstalled`.
    keep_mark = "helm.sh/resource-policy: keep"

    def settings(self, spec: Json) -> PruneSettings:
        return PruneSettings(prunes=True, is_suspended=bool(spec.get("suspend")), orphans=False)

    def as_live(self, root: Root, body: Json, cluster: str) -> Json:
        spec, (name, namespace, _) = mapping(body, "spec"), release_of(root.ref, body)
        # In the graph of the cluster that it deploys to, a remote release is like any other.
        if root.cluster == cluster:
            spec = {key: value for key, value in spec.items() if key != "kubeConfig"}
        return body | {"spec": spec, "status": {"history": [{"name": name, "namespace": namespace}]}}

    def is_forced(self, root: Root, old: Object, new: Object) -> bool:
        """Helm's `force` replaces an object with an update, and deletes nothing."""
        return False

    def races(self, before: Root, after: Root) -> bool:
        return False

    def hands_over(self, old: Root, new: Root) -> bool:
        """Only in an uninstall, which the caller checks."""
        return old.cluster == OWN


def adopts(release: Root, namespace: str) -> bool:
    """Whether the webhook waits for a HelmRelease to install, and that adopts what it finds."""
    refuses = any(dig(release.body, "spec", step, "disableTakeOwnership") for step in ("install", "upgrade"))
    return release_of(release.ref, release.body).namespace == namespace and not refuses


def is_reinstalled(before: Root, after: Root) -> bool:
    """Whether helm-controller uninstalls the release of a HelmRelease that stays."""
    upgrade = mapping(after.body, "spec", "upgrade")
    is_other_chart = before.chart != after.chart and all((before.chart, after.chart))
    return (
        release_of(before.ref, before.body) != release_of(after.ref, after.body)
        or (is_other_chart and text(upgrade, "chartNameChangeStrategy") != "InPlaceUpdate")
        or (_uninstalls_on_failure(mapping(upgrade, "remediation")) and _fails_to_upgrade(before, after))
    )


def orphans_in_uninstall(before: Root, after: Root | None) -> bool:
    """Whether an uninstall leaves what the release's objects own, such as a StatefulSet's claims."""
    body = after.body if after and is_reinstalled(before, after) else before.body
    return text(body, "spec", "uninstall", "deletionPropagation") == "orphan"


def _uninstalls_on_failure(remediation: Json) -> bool:
    remediates = remediation.get("retries") or remediation.get("remediateLastFailure")
    return bool(remediates) and remediation.get("strategy") == "uninstall"


def _fails_to_upgrade(before: Root, after: Root) -> bool:
    """Other kinds may hold random text, which looks like an edit."""
    return any(
        ref.kind in (CLAIM, STATEFUL_SET, "Deployment.apps") and is_refused(ref.kind, old.body, new.body)
        for ref, old in (before.objects or {}).items()
        if (new := (after.objects or {}).get(ref))
    )


def replaced_in(before: Root, after: Root) -> Iterator[tuple[Ref, Trigger]]:
    """What Helm deletes of a rendered release that changes, whether or not the new chart has it too."""
    is_anew = is_reinstalled(before, after)
    step = "install" if is_anew else "upgrade"
    runs_hooks = not dig(after.body, "spec", step, "disableHooks")
    for ref, old in (before.objects or {}).items():
        new = (after.objects or {}).get(ref)
        is_deletable = is_in_release(old) and helm_marks(old.body, "resource-policy") != {"keep"}
        if is_deletable and is_anew:
            yield uninstalled_as(old, after), Trigger.REINSTALLED
        elif is_deletable and new and not is_in_release(new):  # It has become a hook, or moved to `crds`.
            yield ref, Trigger.PRUNED
        elif new and runs_hooks and _is_made_anew(new, step):
            yield ref, Trigger.HOOK


def uninstalled_as(found: Object, after: Root) -> Ref:
    """What helm-controller deletes for an object of the old release, under a HelmRelease that stays.

    It looks for one that names no namespace in the new target namespace, and so leaves the real one behind.
    """
    if text(found.body, "metadata", "namespace") or not found.ref.namespace:
        return found.ref
    return found.ref._replace(namespace=release_of(after.ref, after.body).namespace)


def _is_made_anew(hook: Object, step: str) -> bool:
    """`before-hook-creation` is the policy of a hook that names none. Helm never deletes a CRD for it."""
    policies = helm_marks(hook.body, "hook-delete-policy") or {"before-hook-creation"}
    runs = not helm_marks(hook.body, "hook").isdisjoint((f"pre-{step}", f"post-{step}"))
    return runs and "before-hook-creation" in policies and hook.ref.short_kind != "CustomResourceDefinition"


def with_warnings(comparison: Comparison) -> list[Unknown]:
    """The unknowns, with one warning for each release that is upgraded and cannot be rendered."""
    found, warned = [], set()
    for each in comparison.unknown:
        sides = [side.roots.get(each.root) for side in (comparison.base, comparison.head)]
        # An Application may have changed only in a source beside its chart.
        is_beside = each.root.kind == APPLICATION and all(
            one and one.objects is not None and each in one.unknown for one in sides
        )
        is_changed = all(one and one.changed for one in sides)
        is_upgraded = is_changed and each.root.kind in (HELM_RELEASE, APPLICATION) and not is_beside
        if not (is_upgraded and each.reason is Reason.CHART):
            found.append(each)
        elif each.root not in warned:
            warned.add(each.root)
            found.append(each._replace(warns=True))
    return found
