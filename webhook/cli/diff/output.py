"""Runs `diff`, prints its report in the format that was asked for, and gives the exit status."""

import typer

from webhook.cli.diff.collect import DiffArguments, from_git
from webhook.cli.diff.markdown import as_markdown
from webhook.cli.diff.text import show, worst_verdict
from webhook.cli.exits import BAD_INPUT, FINDING, INTERRUPTED, BadInput, fail, run_or_exit
from webhook.cli.sarif import print_sarif
from webhook.cli.terminal import Terminal, print_json, ref_json, refs_json
from webhook.diff.predict.findings import RULES, advice_on, findings_in
from webhook.diff.predict.report import Lost, Report
from webhook.diff.render.model import RenderError
from webhook.formatting.remarks import Location, Remark
from webhook.graph.fields import Json

_UNKNOWN = {"unknown": ("Git does not show all that merging does.", "Run it with --live, or check by hand.")}


def report(request: DiffArguments, output: str) -> int:
    try:
        if request.live:
            from webhook.cli.diff.live import with_cluster

            found = run_or_exit(with_cluster(request))
        else:
            found = from_git(request)
    except (BadInput, RenderError) as error:
        fail(error, BAD_INPUT)
    except KeyboardInterrupt:
        fail("interrupted", INTERRUPTED)
    if output == "json":
        print_json(_fleet_as_json(found) if found.parts else _as_json(found))
    elif output == "markdown":
        typer.echo(as_markdown(found).encode(errors="replace"))
    elif output == "sarif":
        _print_as_sarif(found)
    else:
        show(Terminal(), found)
    if found.fails:
        if found.parts and found.no_answer:
            typer.echo(f"No answer {found.no_answer}.", err=True)
        return FINDING
    if found.no_answer:
        fail(found.no_answer, BAD_INPUT)
    return BAD_INPUT if found.may_miss_something else 0


def _origin(cause: Location, cluster: str) -> Json:
    return {"file": cause.file, "line": cause.line or None, "cluster": cluster or None}


def _loss_json(lost: Lost) -> Json:
    return {
        "object": ref_json(lost.object),
        "what": lost.loss.what,
        "bytes": lost.loss.size or None,
        "path": refs_json(lost.path),
        "protected": bool(lost.loss.protected),
        "confirmation": lost.consent.reason or None,
        **_origin(lost.cause, lost.cluster),
    }


def _as_json(found: Report) -> Json:
    return {
        "base": found.base,
        "head": found.head,
        "deletes": [
            {"object": ref_json(one.object), "with": ref_json(one.parent), "trigger": one.trigger}
            | _origin(one.cause, one.cluster)
            for one in found.deletes
        ],
        "loses": list(map(_loss_json, found.loses)),
        "unchecked": [
            {"object": ref_json(one.object), "reason": one.unknown.reason, "detail": one.unknown.detail}
            | {"confirmation": one.consent.reason or None, **_origin(one.cause, one.cluster)}
            for one in found.unchecked
        ],
        "moves": [
            {
                "object": ref_json(one.object),
                "from": ref_json(one.old),
                "to": ref_json(one.new),
                "pruned": one.pruned,
                "risks": list(map(_loss_json, one.risks)),
                "enforced": one.enforced,
                **_origin(one.cause, one.cluster),
            }
            for one in found.moves
        ],
        "orphans": [
            {"object": ref_json(one.object), "kustomization": ref_json(one.root), "because": one.why}
            | _origin(one.cause, one.cluster)
            for one in found.orphans
        ],
        "breaks": [
            {
                "dependent": ref_json(one.dependent),
                "provider": ref_json(one.provider),
                "reason": one.reason,
                "path": refs_json(one.path),
                "allowedBecause": one.allowed_because,
                "dangling": one.dangling,
                **_origin(one.cause, one.cluster),
            }
            for one in found.breaks
        ],
        "massPrunes": [
            {"root": ref_json(one.root), "workloads": one.workloads, "of": one.own_workloads}
            | _origin(one.cause, "")
            for one in found.mass_prunes
        ],
        "unknown": [
            {
                "object": ref_json(one.subject),
                "kustomization": ref_json(one.root),
                "reason": one.reason,
                "detail": one.detail,
                "file": one.file,
            }
            for one in (*(each.unknown for each in found.unchecked), *found.unknown)
        ],
        "findings": [
            {"rule": one.rule, "level": one.severity, "object": ref_json(one.ref)}
            | {"file": one.location.file, "line": one.location.line or None}
            | {"message": one.message, "advice": advice_on(one)}
            | {"trailer": one.trailer or None, "command": one.command or None}
            for one in findings_in(found)
        ],
        "unusedConfirmations": found.unused_confirmations,
        "verdict": worst_verdict(found),
        "reviews": [
            {"object": ref_json(one.object), "verdict": one.verdict, "message": "\n".join(one.message)}
            for one in found.reviews or ()
        ],
        "webhookRegistered": found.webhook_registered,
        "partial": found.partial,
    }


def _fleet_as_json(fleet: Report) -> Json:
    """An item that several entry folders share is listed once. Each has the folders under `entries`."""
    whole, parts = _as_json(fleet), {entry: _as_json(part) for entry, part in fleet.parts.items()}
    for key in (
        "deletes",
        "loses",
        "unchecked",
        "moves",
        "orphans",
        "breaks",
        "massPrunes",
        "unknown",
        "findings",
    ):
        distinct: dict[str, Json] = {}
        for entry, part in parts.items():
            for item in part[key]:
                distinct.setdefault(repr(item), item | {"entries": []})["entries"].append(entry)
        whole[key] = list(distinct.values())
    return whole


def _print_as_sarif(found: Report) -> None:
    remarks = [one._replace(fix=" ".join(advice_on(one))) for one in findings_in(found)]
    remarks += [
        Remark("unknown", "note", one.subject, one.detail, location=Location(one.file))
        for one in found.untold
    ]
    print_sarif(RULES | _UNKNOWN, remarks, {})
