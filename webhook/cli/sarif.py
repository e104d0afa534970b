"""Prints findings as SARIF 2.1.0, in the form that GitHub's code scanning takes."""

import json
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from urllib.parse import quote

import typer

from webhook import __version__
from webhook.formatting.remarks import Location, Remark
from webhook.formatting.text import printable
from webhook.graph.fields import Json

# In SARIF's plain text, `[text](target)` is a link and `{0}` is a placeholder.
_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


def print_sarif(
    rules: Mapping[str, tuple[str, str]], findings: Iterable[Remark], widths: Mapping[Location, int]
) -> None:
    """GitHub requires what each rule finds, and general advice. `widths` has the lines' lengths, if known.

    It resolves a relative path from the repository's root.
    """
    described = [
        {
            "id": name,
            "shortDescription": {"text": summary},
            "fullDescription": {"text": summary},
            "help": {"text": advice},
        }
        for name, (summary, advice) in rules.items()
    ]
    run = {
        "tool": {"driver": {"name": "pruneguard", "version": __version__, "rules": described}},
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(one, list(rules).index(one.rule), widths.get(one.location, 0)) for one in findings
        ],
    }
    document = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    typer.echo(json.dumps(document, indent=2))


def _result(finding: Remark, rule_index: int, width: int) -> Json:
    path, line = PurePath(finding.location.file), finding.location.line or 1
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": width + 1}
    text = f"{finding.message} {finding.fix}" if finding.fix else finding.message
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": {"text": printable(text).translate(_ESCAPES)},
        "locations": [
            {
                "physicalLocation": {"artifactLocation": {"uri": uri}, "region": region},
                "logicalLocations": [{"fullyQualifiedName": str(finding.ref), "kind": "resource"}],
            }
        ],
    }
