"""Prints the findings of `lint` as text, JSON or SARIF."""

from collections import Counter
from pathlib import Path

from webhook.cli.sarif import print_sarif
from webhook.cli.terminal import Terminal, print_json, ref_json
from webhook.formatting.remarks import Location, Remark
from webhook.formatting.text import counted
from webhook.lint.report import RULES, LintReport

# GitHub code scanning requires help for each rule. A finding's own fix is more exact.
_HELP = {
    "hook-need-missing": "Add the object to the release, or create it first.",
    "hook-need-late": "Make the object a hook of lower weight.",
    "hook-need-gone": "Make the object a hook of the same event.",
    "hook-not-repeatable": "Make the account and its RBAC pre-delete hooks.",
    "hook-order": "Raise the hook's weight.",
    "hook-verbs": "Grant the verbs, or pass --wait=false.",
    "hook-no-ttl": "Set ttlSecondsAfterFinished.",
    "hook-delete-policy": "Add before-hook-creation to helm.sh/hook-delete-policy.",
    "binding-role-missing": "Add the role, or correct roleRef.",
    "binding-account-missing": "Add the account, or correct the subject.",
    "crd-not-kept": "Annotate the CRD with helm.sh/resource-policy: keep.",
    "binding-invalid": "Fill in the name or the namespace.",
    "uninstall-order": "Delete the object in a pre-delete hook, or split the release.",
    "uninstall-namespace": "Delete the object in a pre-delete hook, or keep the Namespace.",
    "uninstall-strands": "Remove both objects, or keep both.",
    "uninstall-finalizer-guess": "If the operator adds a finalizer, delete its objects in a pre-delete hook.",
}


def print_text(reports: list[LintReport]) -> None:
    terminal = Terminal()
    for finding in _findings(reports):
        terminal.remark(finding)
        terminal.say(f"  Fix: {finding.fix}")
        if finding.template:
            terminal.say((f"  Template: {finding.template}", "dim"))
        terminal.say()
    terminal.say(_summary(reports))


def _findings(reports: list[LintReport]) -> list[Remark]:
    return [finding for report in reports for finding in report.findings]


def _summary(reports: list[LintReport]) -> str:
    if not reports:
        return "No Kubernetes objects to check."
    counts = Counter(finding.severity for finding in _findings(reports))
    found = " and ".join(counted(count, severity) for severity, count in sorted(counts.items()))
    objects = counted(sum(len(report.release.manifests) for report in reports), "object")
    if len(reports) == 1:
        scope = f"as one release in namespace {reports[0].namespace}"
    else:
        scope = f"as {len(reports)} releases, because {reports[0].release.split_reason}"
    return f"{found or 'No findings'} in {objects}, checked {scope}."


def print_as_json(reports: list[LintReport]) -> None:
    document = {
        "findings": [
            {
                "rule": finding.rule,
                "severity": finding.severity,
                "file": finding.location.file,
                "line": finding.location.line,
                "template": finding.template or None,
                "object": ref_json(finding.ref),
                "message": finding.message,
                "fix": finding.fix,
            }
            for finding in _findings(reports)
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


def print_as_sarif(reports: list[LintReport]) -> None:
    widths = {file.name: file.widths for report in reports for file in report.release.files}
    findings, width_at = [], {}
    for finding in _findings(reports):
        file, line = finding.location
        findings.append(finding._replace(location=Location(_real_path(file), line)))
        width_at[findings[-1].location] = widths[file][line - 1]
    print_sarif({rule: (summary, _HELP[rule]) for rule, summary in RULES.items()}, findings, width_at)


def _real_path(name: str) -> str:
    """With symbolic links resolved, since GitHub shows no result on a link. A relative path stays so."""
    path = Path(name)
    if path.is_file():
        real, here = path.resolve(), Path.cwd().resolve()
        path = real.relative_to(here) if real.is_relative_to(here) and not path.is_absolute() else real
    return str(path)
