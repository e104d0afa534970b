"""Kept volumes in the reports of `status`, `scan` and `why`."""

from webhook.cli.status.row import Row
from webhook.cli.terminal import ref_json
from webhook.formatting.text import timestamp
from webhook.volumes.words import ShownVolume

TITLE = "Kept volumes"


def kept_row(shown: ShownVolume) -> Row:
    kept = shown.kept
    fields = {
        "volume": kept.name,
        "claim": ref_json(kept.claim),
        "state": kept.state,
        "bytes": kept.size or None,
        "user": kept.user,
        "deleted": timestamp(kept.at),
        "until": timestamp(kept.until),
        "overdue": shown.is_overdue,
        "restore": shown.restore or None,
        "free": shown.free or None,
    }
    advice = [("To get the data back:", shown.restore), ("To destroy it now:", shown.free)]
    details = [line for words, command in advice if command for line in (words, f"  {command}")]
    return Row(shown.summary, details, fields, is_finding=shown.is_overdue)
