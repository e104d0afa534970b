"""Sends each review to the code for its webhook, and turns every failure into a response."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from webhook.admission.creations import CreationObserver
from webhook.admission.delete.protected import failing_closed, review_protected
from webhook.admission.delete.review import is_allowed_from_memory, review_delete
from webhook.admission.finalizers import FinalizerObserver
from webhook.admission.helm.hooks import review_hook
from webhook.admission.marks import typo_warnings
from webhook.admission.review import ALLOW, Malformed, Request, Response
from webhook.admission.unjudged import UnjudgedCause, by_failure_policy, unjudged
from webhook.admission.volumes import STORAGE, guarding_storage, new_claim_warnings
from webhook.cluster.errors import ClusterError
from webhook.graph.refs import CLAIM
from webhook.needs.view import OverBudget
from webhook.runtime.context import Context
from webhook.telemetry.log import log, log_failure

DELETE, PROTECT, OBSERVE, HOOKS = WEBHOOKS = ("delete", "protect", "observe", "hooks")


class Router:
    """The entry point for all reviews: of deletes, protected deletes, added finalizers, and hooks."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._finalizers, self._creations = FinalizerObserver(context), CreationObserver(context)
        self._reviews: dict[str, Callable[[Request], Awaitable[Response]]] = {
            PROTECT: partial(review_protected, context),
            OBSERVE: self._observe,
            HOOKS: partial(review_hook, context),
        }

    async def review(self, webhook: str, request: Request) -> Response:
        """Answer one review. This never raises, and returns before the API server stops waiting."""
        if webhook == DELETE and request.group_kind in STORAGE:
            return await guarding_storage(self._context, request, await self._review(webhook, request))
        if webhook != PROTECT:
            return await self._review(webhook, request)
        if request.operation != "DELETE" or self._context.settings.audit_only:
            return ALLOW
        return failing_closed(await self._review(webhook, request))

    async def _review(self, webhook: str, request: Request) -> Response:
        context = self._context
        if not context.ready:
            return unjudged(UnjudgedCause.NOT_READY, "it is still reading the cluster")
        try:
            if webhook == DELETE:
                if request.operation != "DELETE" or is_allowed_from_memory(context, request):
                    return ALLOW
                return await review_delete(context, request)  # it enforces the deadline itself
            async with asyncio.timeout_at(request.received_at + context.settings.review_seconds):
                return await self._reviews[webhook](request)
        except Malformed as error:
            return unjudged(UnjudgedCause.MALFORMED, str(error))
        except (OverBudget, TimeoutError):
            cause, why = (
                UnjudgedCause.TIMEOUT,
                "it is too large, or the API server too slow, to judge in time",
            )
        except ClusterError as error:
            log("read-failed", logging.WARNING, cause=str(error))
            cause, why = UnjudgedCause.API_ERROR, "the API server did not confirm what it rests on"
        except Exception as error:
            log_failure("review-failed", error, webhook=webhook)
            return unjudged(UnjudgedCause.INTERNAL_ERROR, "an internal error, which is in its log")
        log("unjudged", logging.WARNING, webhook=webhook, cause=cause, object=str(request.ref(request.name)))
        return by_failure_policy(context, request, cause, why) if webhook == DELETE else unjudged(cause, why)

    async def _observe(self, request: Request) -> Response:
        """Learn from a write, and warn of its typos. It is always allowed."""
        if request.operation == "CREATE" and request.group_kind == CLAIM:
            return Response.allowed([*typo_warnings(request), *new_claim_warnings(self._context, request)])
        if request.operation == "CREATE":
            self._creations.note(request)
        elif request.operation == "UPDATE":
            self._finalizers.note(request)
        else:
            return ALLOW
        return Response.allowed(typo_warnings(request))
