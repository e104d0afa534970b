"""How Argo CD deletes: in a sync of an Application, and when a set no longer generates one."""

from collections.abc import Iterator

from webhook.diff.predict.pruner import PruneSettings
from webhook.diff.predict.report import Kept, Trigger
from webhook.diff.render.argocd.applications import IN_CLUSTER, delete_policies, is_hook
from webhook.diff.render.model import OWN, Object, Root, Side
from webhook.diff.render.releases import PASSING_HOOKS
from webhook.graph.fields import Json, dig, mapping, text, texts
from webhook.graph.refs import CRD, NAMESPACE, Ref, namespace_ref
from webhook.graph.syncs import APPLICATION

_OPTIONS = "argocd.argoproj.io/sync-options"
_KEEP = f"{_OPTIONS}: Prune=false,Delete=false"


class ApplicationPruner:
    """The `Pruner` of Applications. One that is synced by hand prunes only if that sync asks for it."""

    naming_fields: tuple[str, ...] = ()  # They lie deeper: see `unrendered`.
    keep_mark = _KEEP

    def settings(self, spec: Json) -> PruneSettings:
        prunes = _is_automated(spec) and dig(spec, "syncPolicy", "automated", "prune") is True
        return PruneSettings(prunes, is_suspended=False, orphans=True)

    def as_live(self, root: Root, body: Json, cluster: str) -> Json:
        from webhook.deployers.argocd.annotations import sync_wave

        spec = mapping(body, "spec")
        # In the graph of the cluster that it deploys to, an Application on a hub is like any other.
        if root.cluster == cluster:
            spec = spec | {"destination": IN_CLUSTER | {"namespace": text(spec, "destination", "namespace")}}
        resources = [
            {"group": ref.kind.partition(".")[2], "kind": ref.short_kind, "name": ref.name}
            | {"namespace": ref.namespace, "syncWave": sync_wave(found.body)}
            for ref, found in (root.objects or {}).items()
        ]
        return body | {"spec": spec, "status": {"resources": resources}}

    def is_forced(self, root: Root, old: Object, new: Object) -> bool:
        """Server-side apply never deletes."""
        options = _options(old) | _options(new)
        return "Force=true" in options and _option("ServerSideApply", root, new) != "true"

    def races(self, before: Root, after: Root) -> bool:
        """It looks for commits by itself, whenever its parent does."""
        old, new = (mapping(one.body, "spec") for one in (before, after))
        is_moved = any(old.get(key) != new.get(key) for key in ("source", "sources"))
        return before.parent is not None and self.settings(old).prunes and is_moved

    def hands_over(self, old: Root, new: Root) -> bool:
        """On a spoke the webhook sees no Application, and so no move."""
        is_adopted = new.ref.kind == APPLICATION and _is_automated(mapping(new.body, "spec"))
        return old.cluster == OWN and is_adopted


class ApplicationSetPruner:
    """The `Pruner` of ApplicationSets."""

    naming_fields: tuple[str, ...] = ()
    keep_mark = _KEEP  # on what its Applications apply

    def settings(self, spec: Json) -> PruneSettings:
        keeps = text(spec, "syncPolicy", "applicationsSync") in ("create-only", "create-update")
        return PruneSettings(not keeps, is_suspended=False, orphans=keeps)

    def as_live(self, root: Root, body: Json, cluster: str) -> Json:
        """It lists nothing, as its Applications name it as their owner."""
        return body | {"status": {}}

    def is_forced(self, root: Root, old: Object, new: Object) -> bool:
        return False

    def races(self, before: Root, after: Root) -> bool:
        old, new = (mapping(one.body, "spec") for one in (before, after))
        return self.settings(old).prunes and old.get("generators") != new.get("generators")

    def hands_over(self, old: Root, new: Root) -> bool:
        """Nothing can adopt an Application while a set owns it."""
        return False


def why_not_synced_away(before: Root, after: Root | None, ref: Ref) -> Kept | None:
    """Why an Application that prunes leaves an object. The marks that its deletion heeds do not count."""
    roots, found = (before, after or before), (before.objects or {}).get(ref)
    if found and is_hook(found.body):
        return Kept.HOOK
    if all(_option("Prune", root, found) == "false" for root in roots):
        return Kept.MARKED
    allows_empty = any(dig(one.body, "spec", "syncPolicy", "automated", "allowEmpty") for one in roots)
    return Kept.EMPTY if after and after.objects == {} and not (after.gaps or allows_empty) else None


def replaced_in_sync(before: Root, after: Root) -> Iterator[tuple[Object, Trigger]]:
    """What a sync deletes although it stays in Git: a hook, or what has `Replace` and `Force`."""
    old, new = before.objects or {}, after.objects or {}
    edited = {ref for ref in old.keys() | new.keys() if ref not in old or ref not in new}
    edited |= {ref for ref in old.keys() & new.keys() if old[ref].body != new[ref].body}
    # A hook is never out of sync. Argo CD asks the live object whether it is one.
    if all(is_hook((old.get(ref) or new[ref]).body) for ref in edited):
        return
    hooks = {ref for ref, found in new.items() if is_hook(found.body)}
    prunes = ApplicationPruner().settings(mapping(after.body, "spec")).prunes
    own = set(texts(after.body, "spec", "syncPolicy", "syncOptions"))
    synced = edited | hooks if "ApplyOutOfSyncOnly=true" in own else new.keys()
    for ref in sorted(old.keys() & new.keys() & synced):
        options = _options(old[ref]) | _options(new[ref])
        if ref in hooks:
            if ref.kind in PASSING_HOOKS:
                continue
            if "beforehookcreation" in delete_policies(new[ref].body):
                yield new[ref], Trigger.HOOK
            elif prunes and not why_not_synced_away(before, after, ref):  # It has only now become a hook.
                yield new[ref], Trigger.PRUNED
        elif "Force=true" in options and "Replace=true" in options | own and ref.kind not in (CRD, NAMESPACE):
            yield new[ref], Trigger.REPLACED


def managed_namespaces(side: Side, cluster: str) -> Iterator[tuple[Ref, Json]]:
    """The Namespaces that Applications create and label, and that none of them deletes."""
    for root in side.roots_in(cluster):
        policy = mapping(root.body, "spec", "syncPolicy") if root.ref.kind == APPLICATION else {}
        if "managedNamespaceMetadata" in policy and "CreateNamespace=true" in texts(policy, "syncOptions"):
            name = text(root.body, "spec", "destination", "namespace")
            yield (
                namespace_ref(name),
                {"metadata": mapping(policy, "managedNamespaceMetadata") | {"name": name}},
            )


def _is_automated(spec: Json) -> bool:
    automated = dig(spec, "syncPolicy", "automated")
    return automated is not None and dig(automated, "enabled") is not False


def _options(found: Object) -> set[str]:
    return set(map(str.strip, text(found.body, "metadata", "annotations", _OPTIONS).split(",")))


def _option(name: str, root: Root, found: Object | None) -> str:
    """The object's own value, or else its Application's."""
    options = (
        *sorted(_options(found) if found else ()),
        *texts(root.body, "spec", "syncPolicy", "syncOptions"),
    )
    return next((one.partition("=")[2] for one in options if one.startswith(f"{name}=")), "")
