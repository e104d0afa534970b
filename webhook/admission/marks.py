"""Warns whoever mistypes one of pruneguard's labels or annotations."""

from webhook.admission.review import Request, decode_object
from webhook.diagnosis.marks import typos_in
from webhook.formatting.text import printable

MAX_WARNINGS = 5


def typo_warnings(request: Request) -> list[str]:
    """A warning for each typo that the request brings in. One that the object had before gets none."""
    typos = list(typos_in(decode_object(request.object)))
    if typos and request.operation == "UPDATE":
        before = set(typos_in(decode_object(request.old_object)))
        typos = [typo for typo in typos if typo not in before]
    return [printable(typo.describe()) for typo in typos[:MAX_WARNINGS]]
