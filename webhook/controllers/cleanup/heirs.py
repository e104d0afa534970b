"""Asks the Kustomization that takes an object over to apply it again, which writes its labels on it.

Two Kustomizations that apply one object overwrite each other's labels on it. If the old one wrote last, it
would prune the object, and the new one would not write again before its next interval.
"""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime

from webhook.cleanup.pending.resends import FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS
from webhook.cleanup.pending.standing import Standing, State
from webhook.cluster.errors import ApiError
from webhook.controllers.cleanup.resender import send
from webhook.deployers.follow_up import Resend
from webhook.graph.refs import Ref
from webhook.runtime.context import Context
from webhook.telemetry.log import log


class HeirRequests:
    """Requests a reconciliation of each heir that has yet to write its labels, with a growing pause."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._asked: dict[Ref, tuple[float, float]] = {}  # when to ask again, and the pause after that

    async def ask(self, standings: Iterable[Standing]) -> None:
        heirs = {
            heir.ref: heir
            for one in standings
            if one.state is State.WAITING and one.wait and one.wait.needs_labels
            for heir, obstacle in one.wait.awaited
            if not obstacle
        }
        self._asked = {ref: asked for ref, asked in self._asked.items() if ref in heirs}
        now = self._context.clock()
        for ref, heir in heirs.items():
            not_before, pause = self._asked.get(ref, (now, FIRST_PAUSE_SECONDS))
            if now < not_before or (heir.rollout and heir.rollout.is_applying):
                continue
            self._asked[ref] = (now + pause, min(pause * 2, MAX_PAUSE_SECONDS))
            try:
                await send(
                    self._context, ref, {}, Resend(request=datetime.fromtimestamp(now, UTC).isoformat())
                )
            except ApiError as error:
                log("pending-delete-failed", logging.WARNING, root=str(ref), cause=str(error))
