"""What a change strands: the needs that its deletes break, and the references that they leave dangling."""

from collections.abc import Iterator

from webhook.diff.predict.kustomizations import depends_on
from webhook.diff.predict.prunes import Prunes, Sent
from webhook.diff.predict.report import Broken
from webhook.diff.render.model import HELM_CHART, Object
from webhook.diff.render.sources import source_ref
from webhook.graph.fields import mapping
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.refs import HELM_RELEASE, KUSTOMIZATION, Ref
from webhook.lint.applied import UNNAMED_FINALIZER
from webhook.needs.cascade import Cascade
from webhook.needs.controllers.inference import Sign
from webhook.needs.finalizers import Certainty
from webhook.needs.index import Needs
from webhook.policy.controllers.definitions import CONTROLLER_GONE
from webhook.policy.delays.unordered import delays_within
from webhook.policy.harmless import is_harmless
from webhook.policy.holds import Hold, Holds
from webhook.policy.rules import holds_on
from webhook.policy.still_wanted import Occasion, wanted_in
from webhook.policy.warn_only import WarnReason


def broken_needs(prunes: Prunes, *, is_live: bool) -> list[Broken]:
    """The needs that the prunes break, one for each dependent and provider. Those that only warn come last.

    Their view must judge every need as if it were enforced.
    """
    needs = Needs(prunes.view)
    found = {(one.dependent, one.provider): one for one in _still_wanted(needs, prunes)}
    for sent in prunes.sent.values():
        for hold in () if prunes.comes_back(sent) else _holds(needs, sent):
            # Git need not show the controller: its chart or its source may not be rendered.
            is_doubtful = not is_live and (
                hold.need.relation is CONTROLLER_GONE or _is_bystander(needs, hold)
            )
            if is_doubtful or is_harmless(prunes.view, prunes.cascade, hold):
                continue
            broken, key = _broken(hold, sent, prunes), (hold.dependent.ref, hold.provider.ref)
            if key not in found or (found[key].allowed_because and not broken.allowed_because):
                found[key] = broken
    return sorted(found.values(), key=lambda each: (bool(each.allowed_because), each.needed != each.provider))


def _is_bystander(needs: Needs, hold: Hold) -> bool:
    """Whether a workload is taken for a controller only by its rights, and a profile names another.

    A dashboard for Flux is, where Flux's own controllers are not in Git.
    """
    dependent, finalizer = hold.dependent, hold.need.edges[0].finalizer
    if not (finalizer and needs.view.catalog.controllers_for(dependent.ref.kind, finalizer)):
        return False
    found = needs.edges.finalizers.controllers(dependent, finalizer)
    return found.certainty is Certainty.INFERRED and found.signs <= {Sign.PROJECT, Sign.RESOURCE}


def _still_wanted(needs: Needs, prunes: Prunes) -> Iterator[Broken]:
    """The objects that stay in Git, and lose their Namespace, their CRD or a claim that they mount."""
    in_git = {one.ref for one in prunes.head.objects(prunes.cluster)}
    for wanted in wanted_in(needs, prunes.cascade, Occasion.PRUNE):
        taken = wanted.chain[-1].ref
        if wanted.root and wanted.by.ref in in_git and not prunes.comes_back(prunes.origin_of(taken)):
            yield Broken(
                dependent=wanted.by.ref,
                path=tuple(node.ref for node in wanted.chain[1:]),
                reason=wanted.reason,
                needed=taken,
                allowed_because="overridden" if wanted.override else None,
                dangling=False,
                dependent_goes=False,
                cause=prunes.origin_of(taken).cause,
                cluster=prunes.cluster,
            )


def _holds(needs: Needs, sent: Sent) -> list[Hold]:
    """The holds on one prune.

    The rules count on the webhook to hold each provider in the cascade when its turn comes. It does that only
    in enforce mode, so other dependents are judged again without that.
    """
    cascade = Cascade(needs.view, sent.node)
    judged = holds_on(needs, cascade)
    guesses = (
        one for one in delays_within(needs, cascade) if UNNAMED_FINALIZER not in one.dependent.finalizers
    )
    unordered = (*Holds(needs, cascade, one_by_one=False), *guesses)
    judged += [hold for hold in unordered if mode_of(needs.view.graph, hold.dependent) is not Mode.ENFORCE]
    return judged


def _broken(hold: Hold, sent: Sent, prunes: Prunes) -> Broken:
    first, reason, warn_reason = hold.need.edges[0], hold.reason, hold.warn_reason
    if first.finalizer == UNNAMED_FINALIZER:
        reason, warn_reason = "by its RBAC may have to remove a finalizer", WarnReason.GUESSED
    return Broken(
        dependent=hold.dependent.ref,
        path=tuple(node.ref for node in hold.chain),
        reason=reason,
        needed=first.link.target,
        allowed_because="overridden" if hold.override else warn_reason,
        dangling=False,
        dependent_goes=hold.dependent.ref in prunes.cascade,
        cause=sent.cause,
        cluster=prunes.cluster,
    )


def dangling_references(prunes: Prunes) -> Iterator[Broken]:
    """The references that objects which stay have to deleted ones, in `dependsOn` or as their source."""
    objects = {one.ref: one for one in prunes.head.objects(prunes.cluster)}
    for ref, found in objects.items():
        for target, reason in _references(found) if ref not in prunes.cascade else ():
            if target in prunes.cascade and not prunes.comes_back(prunes.origin_of(target)):
                yield Broken(
                    dependent=ref,
                    path=tuple(node.ref for node in prunes.cascade.path(target)[1:]),
                    reason=reason,
                    needed=target,
                    allowed_because=None,
                    dangling=True,
                    dependent_goes=False,
                    cause=prunes.origin_of(target).cause,
                    cluster=prunes.cluster,
                )


def _references(found: Object) -> Iterator[tuple[Ref, str]]:
    kind, namespace, _ = found.ref
    if kind not in (KUSTOMIZATION, HELM_RELEASE, HELM_CHART):
        return
    spec = mapping(found.body, "spec")
    for target in depends_on(found.ref, spec):
        yield target, f"{found.file} names under dependsOn"
    for path in (("sourceRef",), ("chartRef",), ("chart", "spec", "sourceRef")):
        if reference := mapping(spec, *path):
            yield source_ref(reference, namespace), f"{found.file} names as the source"
