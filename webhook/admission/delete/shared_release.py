"""Has a HelmRelease go without an uninstall, if another that stays has the same release.

That is so for a moment when a HelmRelease is renamed or moved, and keeps its release. helm-controller skips
the uninstall of a HelmRelease that has no `status.storageNamespace`. Unlike a suspension, that still removes
the HelmChart. If the HelmRelease stays after all, its next reconciliation writes the field again.

Each change makes the API server review the delete once more, and each review reads the others live. So if two
are deleted at once, at least one sees that the other has lost the field, and has its own put back.
"""

from webhook.admission.delete.pending import try_again, wrote_in_time
from webhook.admission.review import Request
from webhook.deployers.flux.helm_controller import installers_of, release_installed_by
from webhook.graph.refs import HELM_RELEASE
from webhook.needs.index import Needs
from webhook.policy.handover.adoption import adopter_of_release
from webhook.policy.verdict import Verdict
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry.log import log


async def spare_shared_release(context: Context, request: Request, verdict: Verdict, deadline: float) -> str:
    """Call off the uninstall of a shared release. Returns "", or a denial's message if that has failed."""
    root, own, release = verdict.root, verdict.root.installation, release_installed_by(verdict.root)
    if not (own and release and request.has_effects) or root.deleting or context.settings.audit_only:
        return ""
    others = [one.ref for one in installers_of(context.graph, release) if one.ref != root.ref]

    async def settle() -> None:
        await context.cache.refresh(others)
        adopter = await with_view(context, lambda view: adopter_of_release(Needs(view), root))
        if own.has_release and own.skips_uninstall != (adopter is not None):
            status = {"storageNamespace": None if adopter else release.namespace}
            changes = {"metadata": {"uid": root.uid}, "status": status}
            await context.api.patch(context.graph.kinds[HELM_RELEASE], *root.ref[1:], changes, "status")
            if adopter:
                log("release-handed-over", root=str(root.ref), adopter=str(adopter.ref))

    # Without the right to do this, the uninstall leaves what is irreplaceable to the adopter.
    if not (others or own.skips_uninstall) or await wrote_in_time(settle(), deadline):
        return ""
    return try_again(
        verdict, f"has {release} with another HelmRelease, and its status could not be updated in time"
    )
