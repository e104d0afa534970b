"""Finds what uninstalling a release would break, by applying the server's rules to a simulated graph."""

from collections.abc import Iterator
from dataclasses import replace

from webhook.deployers.argocd.annotations import sync_wave
from webhook.deployers.helm.chart import DELETE_EVENTS, PRE_DELETE, Chart, Hook
from webhook.formatting.remarks import Remark, Severity
from webhook.graph import refs
from webhook.graph.grants import grants
from webhook.graph.node import LinkType, Node, Until
from webhook.graph.rbac import allows
from webhook.graph.refs import Ref, namespace_ref
from webhook.lint.applied import UNNAMED_FINALIZER
from webhook.lint.installed import Installed
from webhook.needs.cascade import Cascade, contents
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.delays.unordered import delays_within
from webhook.policy.harmless import ends_at_once, is_harmless
from webhook.policy.holds import Hold
from webhook.policy.rules import holds_on
from webhook.policy.warn_only import WarnReason
from webhook.profiles.catalog import Catalog

ORDER, NAMESPACE, STRANDS, GUESS = (
    f"uninstall-{name}" for name in ("order", "namespace", "strands", "finalizer-guess")
)
# The ids are public: people ignore rules by them.
RULES = {
    ORDER: "The uninstall removes an object together with what it needs in order to finish.",
    NAMESPACE: "The uninstall removes a Namespace that holds both an object and what it needs to finish.",
    STRANDS: "The uninstall leaves an object behind, and removes what it needs.",
    GUESS: "The uninstall removes what a finalizer in the release probably needs, such as its operator.",
}


def check_uninstall(chart: Chart, namespace: str, catalog: Catalog) -> list[Remark]:
    return list(_Uninstall(chart, Installed(chart, namespace, catalog), catalog).findings())


class _Uninstall:
    """Turns the holds that the uninstall of one release would meet into findings."""

    def __init__(self, chart: Chart, installed: Installed, catalog: Catalog) -> None:
        self._chart, self._installed = chart, installed
        self._needs = Needs(View(installed.graph, catalog, now=0, enforce_all=True))

    def findings(self) -> Iterator[Remark]:
        """One finding for each cause. A controller's account and RBAC are covered by the finding on it."""
        causes: dict[tuple[str, Ref], dict[Ref, Hold]] = {}
        shares_deleted_namespace: set[tuple[Ref, Ref]] = set()
        for hold in sorted(self._holds(), key=_directness):
            rule, need = self._rule(hold), (hold.dependent.ref, hold.need.edges[0].link.target)
            if rule == NAMESPACE:
                shares_deleted_namespace.add(need)
            if rule == NAMESPACE or need not in shares_deleted_namespace:
                cause = hold.chain[0].ref if rule == NAMESPACE else need[1]
                causes.setdefault((rule, cause), {}).setdefault(hold.dependent.ref, hold)
        for (rule, _), holds in causes.items():
            yield self._describe(rule, next(iter(holds.values())), len(holds) - 1)

    def _holds(self) -> Iterator[Hold]:
        view = self._needs.view
        uninstall = Cascade(view, self._installed.release)
        reported = set[Ref]()
        for member in contents(view, self._installed.release):
            for hold in holds_on(self._needs, Cascade(view, member)):
                counts = hold.warn_reason in (None, WarnReason.GUESSED) and hold.override is None
                counts = counts and not hold.need.is_conventional
                if counts and not (is_harmless(view, uninstall, hold) or self._is_ordered_by_chart(hold)):
                    reported.add(hold.dependent.ref)
                    yield hold
        for hold in delays_within(self._needs, uninstall):
            is_sure = UNNAMED_FINALIZER not in hold.dependent.finalizers
            if is_sure and not (hold.override or hold.dependent.ref in reported):
                of_member = replace(hold, chain=hold.chain[1:])
                yield from () if self._is_ordered_by_chart(of_member) else (of_member,)

    def _will_be_deleted(self, node: Node) -> bool:
        return self._needs.ancestry.will_be_deleted(node)

    def _rule(self, hold: Hold) -> str:
        if (
            hold.need.relation.guessed
            or hold.need.is_conventional
            or hold.need.edges[0].finalizer == UNNAMED_FINALIZER
        ):
            return GUESS
        if hold.shares_deleted_namespace:
            return NAMESPACE
        return ORDER if self._will_be_deleted(hold.dependent) else STRANDS

    def _is_ordered_by_chart(self, hold: Hold) -> bool:
        """Whether a sync wave or a hook deletes the dependent first. Only the manifests show those."""
        dependent = hold.dependent
        if self._will_be_deleted(dependent) and self._wave(dependent) > self._wave(hold.chain[0]):
            return True
        events = DELETE_EVENTS if ends_at_once(hold.need) else {PRE_DELETE}
        return any(
            hook.runs and hook.events & events and self._may_delete(hook, dependent.ref)
            for hook in self._chart.hooks
        )

    def _wave(self, node: Node) -> int:
        return sync_wave(self._chart.objects.get(node.ref, {}))

    def _may_delete(self, hook: Hook, ref: Ref) -> bool:
        """Whether a hook may delete the object. Its program cannot be read, so it is assumed to do so."""
        kind = self._installed.graph.kinds[ref.kind]
        name = "" if ref in self._installed.creators else ref.name
        return any(
            allows(grant.rules, "delete", kind.group, kind.plural, name)
            or allows(grant.rules, "deletecollection", kind.group, kind.plural)
            or Ref(refs.CLUSTER_ROLE, "", "cluster-admin") in grant.binding.targets(LinkType.USES)
            for grant in grants(self._chart.graph, hook.account)
            if grant.applies_in(ref.namespace)
        )

    def _describe(self, rule: str, hold: Hold, others: int) -> Remark:
        root, dependent, edge = hold.chain[0].ref, hold.dependent.ref, hold.need.edges[0]
        creator, needed = self._installed.creators.get(dependent), edge.link.target
        who = f"the {dependent.short_kind} that is created for {creator}" if creator else str(dependent)
        who += f" (and {others} more)" if others else ""
        its_namespace = namespace_ref(dependent.namespace)
        if rule == NAMESPACE:
            taken = str(root) if root == its_namespace else f"{root}, and so {its_namespace}"
            taken += f", which holds both {who} and {hold.provider.ref}"
        elif self._will_be_deleted(hold.dependent):
            taken = f"{root} without waiting for {who} to go"
        else:
            taken = f"{root} but leaves {who}"
        if not edge.finalizer:
            why = f"The {dependent.short_kind} depends on {needed}, which {hold.need.relation.reason}."
        elif edge.finalizer == UNNAMED_FINALIZER:
            why = f"By its RBAC, {needed} may add a finalizer that nothing would then remove."
        else:
            verb = "probably takes" if rule == GUESS else "takes"
            why = f"It {verb} {needed} to remove the finalizer {edge.finalizer}."
        if rule == STRANDS and dependent.kind in refs.REGISTRATIONS:
            fix = (
                f"Make the {dependent.short_kind} a regular object that is not kept, or delete it in a hook."
            )
        else:
            fix = (
                f"Delete the {dependent.short_kind} in a pre-delete hook that waits for it, "
                f"or install {root} separately and remove it last."
            )
        severity: Severity = "warning" if rule == GUESS else "error"
        return Remark(rule, severity, root, f"The uninstall removes {taken}. {why}", fix)


def _directness(hold: Hold) -> tuple[bool, bool, int, int]:
    """A sort key that puts first the hold which explains its cause most directly."""
    return (
        not hold.shares_deleted_namespace,
        hold.need.relation.until is not Until.PARTS_GONE,
        len(hold.need.edges),
        len(hold.chain),
    )
