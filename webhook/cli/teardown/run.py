"""Carrying out a confirmed plan, one round at a time."""

import time
from collections.abc import Iterable

from webhook.cli.exits import BadInput, Refused
from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.snapshot import Snapshot, reconnect
from webhook.cli.teardown.drift import drift
from webhook.cli.teardown.helm import uninstall
from webhook.cli.teardown.wait import wait_until_gone
from webhook.cli.terminal import Terminal
from webhook.cluster.access import may
from webhook.cluster.api import Api
from webhook.cluster.errors import ApiError
from webhook.deployers.lookup import is_api_object
from webhook.graph.fields import Json, text
from webhook.graph.node import Node
from webhook.graph.refs import VOLUME, Ref
from webhook.messages.next_steps import pods_of
from webhook.messages.plans import steps_by_hand
from webhook.needs.cascade import Cascade
from webhook.planning.order import Step
from webhook.planning.plan import Plan
from webhook.planning.suspension import UnsuspendedCatalog, deletion_patch, suspend_patch, undo_patch
from webhook.policy.confirmations import annotations_confirming
from webhook.policy.protection import losses_of


class Teardown:
    """One run of `teardown`.

    A Cluster can take minutes to go, and much can change meanwhile. So each round of the safe order is
    planned afresh, and checked against the plan that the user confirmed.
    """

    _api: Api

    def __init__(
        self, source: Source, host: str, confirmed: Plan, terminal: Terminal, timeout: float
    ) -> None:
        self._source, self._host, self._confirmed, self._terminal = source, host, confirmed, terminal
        self._kinds = confirmed.view.graph.kinds
        self._deadline = time.monotonic() + timeout
        self._awaited = dict(confirmed.taken)  # all that must have gone at the end
        self.suspended: dict[Ref, Json] = {}  # the roots that are suspended, each with its undo patch

    async def carry_out(self) -> None:
        """Run the rounds, and wait until all has gone. Raises `Refused` if it has to stop early."""
        async with reconnect(self._source, self._host) as self._api:
            await self._check_rights()
            while plan := await self._plan_the_rest():
                for node in plan.suspensions:
                    await self._suspend(node)
                steps = plan.rounds[0]
                for workload in {node.ref: node for step in steps for node in step.stop}.values():
                    await self._stop(plan, workload)
                for step in steps:
                    await self._delete(plan, step)
                if len(plan.rounds) == 1:
                    break
                await self._wait(node for step in steps for node in (step.node, *step.dependents))
            await self._wait(self._awaited.values())

    async def _check_rights(self) -> None:
        """Check the rights first, so that a missing one leaves no work half done. Helm checks its own."""
        wanted = [("patch", node.ref) for node in self._confirmed.suspensions]
        wanted += [("patch", node.ref) for step in self._confirmed.steps for node in step.stop]
        wanted += [
            ("patch", one.node.ref) for one in self._confirmed.steps if self._confirmed.reason_to_pass_on(one)
        ]
        wanted += [("delete", step.node.ref) for step in self._confirmed.steps if not step.node.deleting]
        for verb, ref in (pair for pair in wanted if is_api_object(pair[1])):
            if not await may(self._api, verb, self._kinds[ref.kind], ref):
                raise BadInput(f"nothing was deleted: you may not {verb} {ref}")

    async def _plan_the_rest(self) -> Plan | None:
        """A fresh plan, or None once the root has gone. Raises `Refused` if it is unsafe to go on."""
        root, catalog = self._confirmed.root.ref, UnsuspendedCatalog(load_catalog(self._source.profiles))
        snapshot = await Snapshot.take(self._api, self._source, catalog, root)
        plan = await snapshot.plan(root)
        if lost := set(snapshot.unread) - self._confirmed.view.graph.unread.keys():
            kind = min(lost)
            raise Refused(f"stopped: {kind} can no longer be listed: {snapshot.graph.unread[kind]}")
        self.suspended = {ref: patch for ref, patch in catalog.undo.items() if ref in self._awaited}
        if plan is None:
            return None
        if change := drift(self._confirmed, plan):
            raise Refused(f"stopped: {change}. Run it again to see the new one")
        if plan.may_miss_something and not self._confirmed.may_miss_something:
            raise Refused("stopped: what you may not read could now change the plan")
        if plan.unconfirmed:
            raise Refused(f"stopped: the loss of {min(plan.unconfirmed)} is not confirmed")
        if steps_by_hand(plan):
            raise Refused("stopped: something now has to be done by hand. Run it again to see what")
        if plan.obstacles:
            raise Refused(f"stopped: {plan.obstacles[0].advice}")
        for hold in plan.verdict.holds:
            if hold.need.relation.transient:
                raise Refused(f"stopped: {hold.dependent.ref} still runs, and needs {hold.provider.ref}")
        self._awaited |= plan.taken
        return plan

    async def _suspend(self, node: Node) -> None:
        """Suspend a deployer's root, so that it does not put back what the next steps delete."""
        ref = node.ref
        body = await self._api.get(self._kinds[ref.kind], ref.namespace, ref.name)
        if body is None or text(body, "metadata", "uid") != node.uid:
            raise Refused(f"stopped: {ref} has changed. Run it again to see the new plan")
        if ref not in self.suspended:
            self._terminal.say(f"Suspending {ref}")
        self.suspended[ref] = undo_patch(ref.kind, body)
        await self._patch(node, suspend_patch(ref.kind, body))

    async def _stop(self, plan: Plan, workload: Node) -> None:
        """Scale a workload to zero and wait for its Pods to go, so that it recreates no deleted object."""
        self._terminal.say(f"Scaling {workload.ref} to zero")
        await self._patch(workload, {"spec": {"replicas": 0}})
        await self._wait(pods_of(plan.view, workload))

    async def _patch(self, node: Node, patch: Json) -> None:
        # With the UID in it, the patch fails if the object has been replaced, since a UID cannot be changed.
        with_uid = {**patch, "metadata": {**patch.get("metadata", {}), "uid": node.uid}}
        await self._api.patch(self._kinds[node.ref.kind], node.ref.namespace, node.ref.name, with_uid)

    async def _delete(self, plan: Plan, step: Step) -> None:
        """Send one step's delete.

        A suspended root would leave its objects behind, so any in the step's cascade is first patched to
        prune again.
        """
        node, ref = step.node, step.node.ref
        taken = Cascade(plan.view, node).nodes if self.suspended else {}
        suspended_roots = [taken[one] for one in self.suspended if one in taken]
        for root in suspended_roots:
            await self._patch(root, deletion_patch(root.ref.kind))
        # If the loss is confirmed only on an object that goes later, copy that confirmation to this one.
        reason = plan.reason_to_pass_on(step)
        if any(
            one.ref.kind == VOLUME for one in step.dependents
        ):  # if it were kept, the wait would take days
            reason = reason or "a teardown goes on to delete what its volume needs"
        if reason:
            lost = (loss.node for loss in losses_of(plan.view, Cascade(plan.view, node)))
            annotations = annotations_confirming(reason, [node, *lost], plan.view.now)
            await self._patch(node, {"metadata": {"annotations": annotations}})
        if not is_api_object(ref):
            self._terminal.say(f"Uninstalling {ref}")
            await uninstall(self._source, self._host, ref, self._terminal, self._deadline)
        elif not node.deleting:
            self._terminal.say(f"Deleting {ref}")
            try:
                await self._api.delete(self._kinds[ref.kind], ref.namespace, ref.name, uid=node.uid)
            except ApiError as error:
                if "denied the request" not in str(error):
                    raise
                raise Refused(error) from None
        for root in suspended_roots:
            del self.suspended[root.ref]

    async def _wait(self, nodes: Iterable[Node]) -> None:
        awaited = [node for node in nodes if is_api_object(node.ref)]
        recreated = await wait_until_gone(self._api, self._kinds, awaited, self._terminal, self._deadline)
        for step in self._confirmed.steps:
            if step.node.ref in recreated:
                raise Refused(f"stopped: {step.node.ref} was deleted, but something has created it again")
