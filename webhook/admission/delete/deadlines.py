"""The times by which the steps of a delete's review must end.

When a webhook's timeout passes, the API server carries the delete out, so a late denial is an allow.
"""

from typing import NamedTuple, Self

from webhook.admission.review import Request
from webhook.controllers.registration.webhooks import delete_timeout_seconds
from webhook.runtime.settings import Settings

# The other half of the timeout is for what a review cannot measure: the time before the request is read and
# after the response is written, which on a busy node can be seconds.
LAST_ANSWER_SECONDS = delete_timeout_seconds() / 2


class Deadlines(NamedTuple):
    """Times on the monotonic clock, counted from when the request came."""

    refusal: float  # a known blocker refuses by now, with or without its live reads
    review: float  # nothing waits longer for live reads
    answer: float  # the end for what has no substitute: the verdict from memory, and a deferral's record

    @classmethod
    def of(cls, request: Request, settings: Settings) -> Self:
        came, seconds = request.received_at, min(settings.review_seconds, LAST_ANSWER_SECONDS)
        return cls(came + seconds / 2, came + seconds, came + LAST_ANSWER_SECONDS)

    @property
    def last_write(self) -> float:
        """The end for a write whose failure has still to be recorded before the answer."""
        return (self.review + self.answer) / 2

    def later_by(self, seconds: float) -> "Deadlines":
        """These deadlines after a pause in the review. The last one cannot move."""
        return Deadlines(*(min(one + seconds, self.answer) for one in self))
