"""Has Helm evaluate the Go templates of ApplicationSets and ResourceSets, with `tpl` in a scratch chart."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from webhook.diff.render.charts.files import NoChart
from webhook.diff.render.charts.helm import Charts, Installation
from webhook.graph.fields import Json, texts

_STRING = r""""(?:[^"\\]|\\.)*"|`[^`]*`"""
_OWN_NAME = re.compile(rf"{_STRING}|(?<![\w.$])(inputs|normalize|slugify)\b")
# What stands for each function that Helm lacks.
_STAND_INS = {"inputs": "$.inputs", "normalize": 'include "normalize"', "slugify": 'include "slugify"'}
# The real `slugify` also spells out other characters and cuts long text, so this one refuses those.
_HELPERS = b"""
{{ define "normalize" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}
{{ define "slugify" }}{{ if contains "${" . }}{{ . }}
{{- else if regexMatch "^[A-Za-z0-9 _./:-]{0,50}$" . }}
{{- regexReplaceAll "[^a-z0-9_]+" (lower .) "-" | trimAll "-_" }}{{ else }}{{ fail "" }}{{ end }}{{ end }}
"""


class NotEvaluated(Exception):
    """What a set makes cannot be told. The text names the cause, and holds no value."""


def actions_of(left: str, right: str) -> re.Pattern[str]:
    """Matches each action between such delimiters, with its inside as the only group."""
    return re.compile(rf"{re.escape(left)}((?>{_STRING}|.)*?){re.escape(right)}", re.DOTALL)


def evaluate(actions: re.Pattern[str], pairs: Sequence[tuple[str, Json]]) -> list[str]:
    """The text that each template gives with its data. Raises `NotEvaluated`."""
    calls = {
        place: f"{{{{ tpl {_literal(_for_helm(actions, template))} {_literal(data)} | toJson }}}}"
        for place, (template, data) in enumerate(pairs)
        if actions.search(template)
    }
    results = dict(zip(calls, _run(",\n ".join(calls.values())), strict=True)) if calls else {}
    return [results.get(place, template) for place, (template, _) in enumerate(pairs)]


@lru_cache(maxsize=256)
def _run(calls: str) -> tuple[str, ...]:
    manifest = f"apiVersion: v1\nkind: Result\nmetadata: {{name: all}}\ntexts: [{calls}]"
    chart = {
        "Chart.yaml": b"{apiVersion: v2, name: scratch, version: 1.0.0}",
        "templates/_helpers.tpl": _HELPERS,
        "templates/all.yaml": manifest.encode(errors="replace"),
    }
    [result] = Charts(fetch=False).render([Installation(chart, "scratch", "default")])
    if isinstance(result, NoChart):
        raise NotEvaluated("helm cannot evaluate its template")
    return texts(result.manifests[0].body, "texts")


def _for_helm(actions: re.Pattern[str], template: str) -> str:
    parts = actions.split(template)
    # A brace beside a delimiter would count as a part of it.
    parts[::2] = [part.replace("{", '{{"{"}}') for part in parts[::2]]
    parts[1::2] = [
        "{{" + _OWN_NAME.sub(lambda found: _STAND_INS.get(found[1], found[0]), part) + "}}"
        for part in parts[1::2]
    ]
    return "".join(parts)


def _literal(value: Any) -> str:
    """An expression for the value. In a chart's values a whole number would become a float."""
    if isinstance(value, dict):
        return f"(dict {' '.join(f'{_literal(str(key))} {_literal(one)}' for key, one in value.items())})"
    if isinstance(value, list):
        return f"(list {' '.join(map(_literal, value))})"
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)
