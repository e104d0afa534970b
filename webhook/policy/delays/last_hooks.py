"""What a post-delete hook needs waits for that hook, which Helm creates only after it has sent all deletes.

Once the hook exists, its own needs hold them. So this delay only has to bridge the gap, and it is short:
`helm uninstall --wait` creates no hook until everything has gone, or its `--timeout` has passed. No request
shows either flag. helm-controller always waits, and is left out.
"""

from collections.abc import Iterator

from webhook.graph.node import Link, LinkType, Relation
from webhook.graph.records import Deferral
from webhook.needs.edges import Edge
from webhook.needs.index import Need
from webhook.policy.delays.finalizers_first import READABLE
from webhook.policy.delays.teardowns import hold_if_opted_in
from webhook.policy.findings import Finding
from webhook.policy.holds import can_be_held
from webhook.policy.verdict import Case

HOOK_START_SECONDS = 30
HOOK_FOLLOWS = Relation(LinkType.NEEDS, "its post-delete hook needs", transient=True, conventional=True)


def wait_for_last_hooks(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold on the account, RBAC and mounts of a post-delete hook, in that release's uninstall."""
    yield from findings
    root, release, view = case.root, case.uninstalled_release, case.needs.view
    if release is None or case.flux_uninstall or root.ref.kind not in READABLE or not can_be_held(root):
        return
    contents = view.graph.release_contents.get(release.ref)
    if contents is None or contents.uid != release.uid or root.ref not in contents.post_delete_needs:
        return
    deferral = view.graph.records.get(Deferral, root.uid)
    if deferral and view.now >= deferral.at + HOOK_START_SECONDS:
        return
    if hold := hold_if_opted_in(case, Need((Edge(release, Link(HOOK_FOLLOWS, root.ref)),))):
        yield hold
