"""The leader's loop that reports each mode or `protect` label that disappears."""

import logging

from msgspec.structs import replace

from webhook.audit.labels import LOST_SECONDS, followed_labels, loss_of_label
from webhook.audit.log import AuditOutcome
from webhook.graph.records import AuditLog
from webhook.runtime.context import Context
from webhook.runtime.loop import on_cluster_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log


async def follow_labels(context: Context) -> None:
    await on_cluster_change(
        "labels", context, lambda: report_lost_labels(context), gauges=[metrics.LOST_LABELS]
    )


async def report_lost_labels(context: Context) -> float | None:
    """Compare the labels with the stored ones, which cover the time when no replica was up.

    Returns the seconds until a label stops counting as lost.
    """
    graph, now, empty = context.graph, context.clock(), AuditLog(AuditOutcome.LABEL_LOST)
    earlier = (graph.records.get(AuditLog, empty.key) or empty).labels
    labels = followed_labels(graph, earlier, now)
    lost = [one for one in labels if one.lost_at]
    for label in set(lost).difference(earlier):
        message = loss_of_label(graph, label)
        log("label-lost", logging.WARNING, object=str(label.target), label=label.key)
        context.events.emit(label.target, label.uid, "LabelLost", message)
        context.audit.note(AuditOutcome.LABEL_LOST, label.target, "", message, now)
    metrics.LOST_LABELS.set(len(lost))
    if labels != earlier:
        await context.store.update(AuditLog, empty.key, lambda old: replace(old or empty, labels=labels))
    return min((one.lost_at + LOST_SECONDS - now for one in lost), default=None)
