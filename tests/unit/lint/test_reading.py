import json
import textwrap

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.linting import CHART, report_on
from webhook.lint.reading import read_manifests
from webhook.manifests.text import MAX_BYTES, BadManifest

BODIES = list(yaml.safe_load_all(CHART))
ACCOUNT, JOB = CHART.split("---\n")
LIST = {"apiVersion": "v1", "kind": "List", "items": BODIES}
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
STATUS = "NAME: shop\nLAST DEPLOYED: Mon Jan  1 10:00:00 2024\nNAMESPACE: store\nSTATUS: pending-install\n"
VALUES = "COMPUTED VALUES:\nkind: Deployment\nextra: |\n  ---\n\n"
NOTES = "NOTES:\n1. Run: kubectl get pods: all\n---\n\t* {{ thanks }}\nError: is only a word here\n"


def read(content):
    return read_manifests("chart.yaml", content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(CHART, "utf-8-sig", id="a byte order mark"),
        pytest.param(CHART.replace("\n", "\r\n"), "utf-16", id="PowerShell's redirection"),
        pytest.param(CHART, "utf-16-be", id="UTF-16 with no mark"),
        pytest.param(CHART, "utf-32", id="UTF-32"),
        pytest.param(CHART, "cp1252", id="a Windows code page"),
        pytest.param(CHART.replace("\n", "\r\n") + "\x1a", "utf-8", id="CRLF and a DOS end of file"),
        pytest.param(CHART.replace("\n", "\r"), "utf-8", id="bare CRs"),
        pytest.param(f"\ufeff{ACCOUNT}\ufeff---\n{JOB}", "utf-8", id="joined files with a mark each"),
        pytest.param(CHART.replace("café", "a\u2028b"), "utf-8", id="a line separator is not a line"),
        pytest.param(f"---\n---\n# no\n---\nnull\n---\n{CHART}...\n---\n", "utf-8", id="empty documents"),
        pytest.param(f"%YAML 1.1\n---\n{CHART}", "utf-8", id="a directive"),
        pytest.param(f"Pulled: r.example/a:1\nDigest: sha256:1f\n---\n{CHART}", "utf-8", id="an OCI pull"),
        pytest.param(f"WARNING: insecure. Location: /a\n{CHART}", "utf-8", id="a warning with no separator"),
        pytest.param(
            f"Hang tight...\nSaving 1 charts\n\tfrom: a: b\n---\n{CHART}", "utf-8", id="unknown chatter"
        ),
        pytest.param(
            f"{ACCOUNT}coalesce.go:286: warning: a: b\n---\n{JOB}", "utf-8", id="a log line in the middle"
        ),
        pytest.param(
            f'Release "a" is new.\n{STATUS}{VALUES}HOOKS:\n---\n{JOB}MANIFEST:\n---\n{ACCOUNT}{NOTES}',
            "utf-8",
            id="a dry run with values and notes",
        ),
        pytest.param(
            f"{STATUS}HOOKS:\n---\n{JOB}MANIFEST:\n{NOTES}{STATUS}HOOKS:\nMANIFEST:\n---\n{ACCOUNT}",
            "utf-8",
            id="two dry runs in one file",
        ),
        pytest.param(CHART.replace('"-5"', "-5"), "utf-8", id="an unquoted weight"),
        pytest.param(
            CHART + "x: [=, 2024-13-01, 0x, !Ref a, !!binary =, 1:2:3, " + "9" * 5000 + "]\n",
            "utf-8",
            id="scalars that YAML 1.1 trips over",
        ),
        pytest.param(
            CHART.replace("    note: café", '    helm.sh/hook-weight: "9"'),
            "utf-8",
            id="the last of a repeated key counts",
        ),
        pytest.param(
            CHART.replace("    note: café", '    <<: {helm.sh/hook-weight: "9"}'),
            "utf-8",
            id="a key outranks a merged one",
        ),
        pytest.param(yaml.safe_dump(LIST), "utf-8", id="a List"),
        pytest.param(json.dumps(LIST, indent="\t"), "utf-8", id="JSON indented with tabs"),
        pytest.param(json.dumps(BODIES, indent=1), "utf-16", id="a JSON array"),
        pytest.param("\n".join(map(json.dumps, BODIES)), "utf-8", id="JSON lines"),
        pytest.param("".join(json.dumps(one, indent=2) for one in BODIES), "utf-8", id="a JSON stream"),
        pytest.param("\n---\n".join(map(json.dumps, BODIES)), "utf-8", id="JSON between separators"),
        pytest.param(json.dumps(LIST | {"x": '😀 \\"{'}, indent=1), "utf-8", id="JSON with escapes"),
        pytest.param(
            f"apiVersion: v2\nname: chart\n---\nreplicas: 2\n---\n- op: add\n---\n{CHART}",
            "utf-8",
            id="other documents are passed over",
        ),
    ],
)
def test_however_it_is_saved_the_finding_is_the_same_and_on_its_line(text, encoding):
    file = read(text.encode(encoding))
    [placed] = report_on(file).findings
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    assert (len(file.manifests), placed.rule) == (2, "hook-order")
    assert "hook-weight" in lines[placed.location.line - 1]
    assert "-5" in lines[placed.location.line - 1]


def test_anchors_and_merge_keys_give_what_pyyaml_gives():
    text = HEAD + textwrap.dedent("""\
        a: &a {x: 1, z: [yes, ~, "no", off]}
        b: &b {x: 2, w: &word text}
        c: {<<: [*a, *b], v: *word}
        d: {x: 0, <<: *b}
        """)
    assert read(text).manifests[0].body == yaml.safe_load(text)


def test_a_name_is_text_whatever_it_looks_like():
    [manifest] = read("apiVersion: v1\nkind: Secret\nmetadata: {name: no, namespace: 2024}").manifests
    assert manifest.body["metadata"] == {"name": "no", "namespace": "2024"}


def test_a_generated_name_stands_for_the_name():
    [manifest] = read("apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: sync-}").manifests
    assert manifest.body["metadata"]["name"] == "sync-"


def test_the_items_of_a_typed_list_take_its_kind():
    [manifest] = read('{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}}]}').manifests
    assert (manifest.body["apiVersion"], manifest.body["kind"]) == ("v1", "Pod")


def test_helm_tells_the_template_and_the_namespace():
    file = read(f"{STATUS}HOOKS:\n---\n{JOB}MANIFEST:\n---\n{ACCOUNT}")
    assert [manifest.template for manifest in file.manifests] == ["shop/templates/cleanup.yaml", ""]
    assert file.namespace == "store"


def bomb(shape):
    levels = (f"l{n + 1}: &l{n + 1} " + shape.replace("X", ", ".join([f"*l{n}"] * 9)) for n in range(30))
    return HEAD + "l0: &l0 {a: b}\n" + "\n".join(levels)


@pytest.mark.parametrize(
    ("content", "line", "problem"),
    [
        pytest.param(f"{HEAD}data:\n  a: b\n c: d\n", 6, "not valid YAML", id="a wrong indent"),
        pytest.param(f"Pulled: a\n---\n{HEAD}a: b: c\n", 6, "not valid YAML", id="chatter keeps its lines"),
        pytest.param(f"{HEAD}data:\n\ta: b\n", 5, "not tabs", id="a tab"),
        pytest.param(f'{HEAD}a: "open\nb: c\n', 5, "from line 4", id="an open quote"),
        pytest.param(f"{HEAD}a: \x1b[0m\n", 4, r"U\+001B", id="a control character"),
        pytest.param(f"a: b: c\n{CHART}", 1, "not valid YAML", id="a broken first object is not chatter"),
        pytest.param('{"kind": "A"}\n{"kind": "B"}\n{"kind": ', 3, "not valid JSON", id="JSON cut short"),
        pytest.param(HEAD + HEAD, 4, "no `---`", id="files joined with no separator"),
        pytest.param(f"{HEAD}a: *b\n", 4, "no complete anchor", id="an alias to nothing"),
        pytest.param(f"{HEAD}a: &a [*a]\n", 4, "no complete anchor", id="an alias to itself"),
        pytest.param(f"{HEAD}<<: 1\n", 4, "only mappings", id="a merge of a number"),
        pytest.param(bomb("[X]"), 11, "aliases expand", id="an alias bomb"),
        pytest.param(bomb("{<<: [X]}"), 11, "aliases expand", id="a merge bomb"),
        pytest.param(
            f"a: &a {'x' * 10**6}\nb: [{'*a,' * 9}]", 2, "aliases expand", id="a long text's aliases"
        ),
        pytest.param("a: " + "[" * 10**6, 1, "nest(ed|ing)", id="deep YAML"),
        pytest.param("- " * 10**6, 1, "nested more than", id="deep block sequences"),
        pytest.param('{"a":' * 10**6, 1, "nested more than", id="deep JSON"),
        pytest.param(b" " * (MAX_BYTES + 1), 0, "larger than 32 MiB", id="an oversized file"),
        pytest.param(
            b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03", 0, "not a text file", id="a packaged chart"
        ),
        pytest.param(f"```yaml\n{HEAD}```\n", 1, "Markdown fence", id="pasted from a page"),
        pytest.param(HEAD.replace(": v1", ":\xa0v1"), 2, "no-break space", id="a no-break space"),
        pytest.param('// a\n{\n "kind": "A"\n}', 3, "does not start a comment", id="a comment in JSON"),
        pytest.param("Error: no chart\n", 1, "reported an error", id="Helm failed"),
        pytest.param("---\napiVersion: v1\nkind: Pod\n", 2, "no metadata.name", id="no name"),
        pytest.param("kind: Pod\nmetadata: {name: a}\n", 1, "no apiVersion", id="no apiVersion"),
        pytest.param(
            f"{{{{- if .x }}}}\n{HEAD}{{{{- end }}}}\n", 1, "a template", id="a template's condition"
        ),
        pytest.param(f"{HEAD}a: {{{{ .Values.a }}}}\n", 4, "a template", id="a template that parses"),
        pytest.param(HEAD.replace("a}", '"{{ $name }}"}'), 3, "a template", id="a template's quoted name"),
        pytest.param(
            f"{HEAD}alert: '{{{{ $labels.a }}}}'\nb: c: d\n",
            5,
            "not valid YAML",
            id="an alert is no template",
        ),
    ],
)
def test_bad_input_is_refused_with_its_line_and_cause(content, line, problem):
    with pytest.raises(BadManifest, match=problem) as refusal:
        read(content)
    assert refusal.value.line == line


def test_a_refusal_does_not_quote_a_secret():
    with pytest.raises(BadManifest) as refusal:
        read(f"{HEAD}data:\n  password: hunter2: *hunter2\n")
    assert "hunter2" not in str(refusal.value)


PIECES = [*"\n\t\"'{}[]:,-?|>#%!\\", "---\n", "&a ", "*a", "<<: ", "{{", "}}", "kind: List\n", "null", "1"]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.sampled_from([CHART, json.dumps(LIST, indent=1)]),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 20), st.sampled_from(PIECES)), max_size=3),
)
def test_damaged_text_is_linted_or_refused_at_a_line_that_it_has(text, edits):
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        lines = [placed.location.line for placed in report_on(read(text), namespace="").findings]
    except BadManifest as refusal:
        lines = [refusal.line]
    assert all(1 <= line <= text.count("\n") + 1 for line in lines)
