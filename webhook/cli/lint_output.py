"""`lint`'s findings as text, JSON and SARIF."""

import json
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import typer

from webhook import __version__
from webhook.cli.terminal import Terminal, print_json, ref_json
from webhook.graph.fields import Json
from webhook.manifests.report import RULES, Placed, Report
from webhook.teardown.commands import printable
from webhook.teardown.wording import counted

_COLOURS = {"error": "red", "warning": "yellow"}


def print_text(reports: list[Report]) -> None:
    terminal = Terminal()
    for placed in _findings(reports):
        finding, manifest = placed
        severity = (finding.severity, _COLOURS[finding.severity])
        terminal.say((f"{manifest.file}:{placed.line}:", "bold"), " ", severity, f" [{finding.rule}]")
        terminal.say(f"  {finding.message}")
        terminal.say(f"  Fix: {finding.fix}")
        if manifest.template:
            terminal.say((f"  Template: {manifest.template}", "dim"))
        terminal.say()
    terminal.say(_summary(reports))


def _findings(reports: list[Report]) -> list[Placed]:
    return [placed for report in reports for placed in report.findings]


def _summary(reports: list[Report]) -> str:
    if not reports:
        return "No Kubernetes objects to check."
    counts = Counter(placed.finding.severity for placed in _findings(reports))
    found = " and ".join(counted(count, severity) for severity, count in sorted(counts.items()))
    objects = counted(sum(len(report.release.manifests) for report in reports), "object")
    if len(reports) == 1:
        scope = f"as one release in namespace {reports[0].namespace}"
    else:
        scope = f"as {len(reports)} releases, because {reports[0].release.apart_because}"
    return f"{found or 'No findings'} in {objects}, checked {scope}."


def print_as_json(reports: list[Report]) -> None:
    document = {
        "findings": [
            {
                "rule": placed.finding.rule,
                "severity": placed.finding.severity,
                "file": placed.manifest.file,
                "line": placed.line,
                "template": placed.manifest.template or None,
                "object": ref_json(placed.finding.ref),
                "message": placed.finding.message,
                "fix": placed.finding.fix,
            }
            for placed in _findings(reports)
        ],
        "releases": [
            {
                "files": [file.name for file in report.release.files],
                "namespace": report.namespace,
                "objects": len(report.release.manifests),
            }
            for report in reports
        ],
    }
    print_json(document)


def print_as_sarif(reports: list[Report]) -> None:
    rules = [{"id": rule, "shortDescription": {"text": summary}} for rule, summary in RULES.items()]
    document = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": {"name": "pruneguard", "version": __version__, "rules": rules}},
                "results": [_result(placed) for placed in _findings(reports)],
            }
        ],
    }
    typer.echo(json.dumps(document, indent=2))


def _result(placed: Placed) -> Json:
    finding, path = placed.finding, Path(placed.manifest.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    # In SARIF's plain text, `[text](target)` is a link.
    text = printable(f"{finding.message} {finding.fix}").replace("[", r"\[").replace("]", r"\]")
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": {"text": text},
        "locations": [
            {
                "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": placed.line}},
                "logicalLocations": [{"fullyQualifiedName": str(finding.ref), "kind": "resource"}],
            }
        ],
    }
