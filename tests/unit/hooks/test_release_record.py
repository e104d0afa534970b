"""Release records are read within bounds, and rewritten without loss."""

import base64
import gzip
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.scenarios.helm.chartparts import account, deployment, manifest, pod_spec, rule
from tests.support.charts import NAMESPACE, hook_job, hooks, pack, release_json, unpack
from webhook.deployers.helm.documents import BadReleaseRecord
from webhook.deployers.helm.record import MAX_INFLATED_BYTES, ReleaseRecord
from webhook.hooks.harden_release import harden_release_hooks
from webhook.hooks.options import HardeningOptions

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def read(data):
    return ReleaseRecord(data, NAMESPACE, {})


def members(text):
    return {str(ref) for ref in read(pack({"name": "app", "manifest": text})).chart().objects}


def twice(content):
    return base64.b64encode(base64.b64encode(content)).decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n",
            {"Secret shop/a"},
            id="a missing namespace is the release's",
        ),
        pytest.param(
            "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nat: 2001-13-45\nis: =",
            {"Pod shop/a"},
            id="what only PyYAML would take for a date or an operator is text",
        ),
        pytest.param(
            "\ufeffapiVersion: v1\r\nkind: Pod\r\nmetadata: {name: a}\r\n",
            {"Pod shop/a"},
            id="a byte order mark and CRLF",
        ),
        pytest.param(
            "apiVersion: v1\nkind: Pod\nspec: {'<<': text}\nmetadata: {!!merge <<: {name: a}}",
            {"Pod shop/a"},
            id="a quoted << is an ordinary key",
        ),
        pytest.param(
            "kind: Pod\nmetadata: {name: a}\napiVersion: v1\nkind: Pod\nmetadata: {name: b}",
            {"Pod shop/b"},
            id="of two objects with no separator Helm has applied the last",
        ),
        pytest.param(
            "apiVersion: v1\nkind: Namespace\nmetadata: {name: a, namespace: b}",
            {"Namespace a"},
            id="a cluster-scoped kind has no namespace",
        ),
        pytest.param(
            '{"apiVersion": "v1", "kind": "Secret",\n"metadata": {"name": "a"}}',
            {"Secret shop/a"},
            id="a document may be JSON",
        ),
        pytest.param(
            "apiVersion: v1\r\nkind: Secret\r\nmetadata:\r\n\r\n# why\r\n  name: a\r\n  namespace: b\r\n",
            {"Secret b/a"},
            id="blank lines, comments and CRLF do not end the metadata",
        ),
        pytest.param(
            "data: {x: &n a}\napiVersion: v1\nkind: Secret\nmetadata: {name: *n}",
            {"Secret shop/a"},
            id="metadata may use an anchor from elsewhere",
        ),
        pytest.param(
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: a}}",
            {"Secret shop/a"},
            id="a List stands for its items",
        ),
        pytest.param("---\n# empty\n---\n", set(), id="empty documents are nothing"),
        pytest.param(
            f"apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\n{BOMB}",
            {"Secret shop/a"},
            id="the body of a kind that does not matter is not parsed",
        ),
    ],
)
def test_members_are_found(text, expected):
    assert members(text) == expected


def test_pre_delete_hooks_need_their_regular_objects_and_no_others():
    settings_map = manifest("v1", "ConfigMap", "settings", NAMESPACE)
    manifests = [
        manifest("v1", "Namespace", NAMESPACE),
        *account("cleaner", NAMESPACE, rule("", "nodes", "delete"), cluster_wide=True),
        *account("other", NAMESPACE, rule("", "pods", "get")),
        *hooks([secret := manifest("v1", "Secret", "token", NAMESPACE)], "pre-delete", weight=-1),
        settings_map,
        hook_job("clean", "pre-delete", "cleaner", mounts=[settings_map, secret]),
        hook_job("after", "post-delete", "other"),
    ]

    needs = read(pack(release_json(manifests))).chart().needed_at("pre-delete")

    assert set(map(str, needs)) == {
        "Namespace shop",
        "ServiceAccount shop/cleaner",
        "ClusterRole cleaner",
        "ClusterRoleBinding cleaner",
        "ConfigMap shop/settings",
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param("é", "not base64", id="text that is not base64"),
        pytest.param(twice(b"\x1f\x8b nonsense"), "not base64 of gzip", id="a broken gzip header"),
        pytest.param(twice(gzip.compress(b"{}" * 99)[:-9]), "cut short", id="a truncated stream"),
        pytest.param(pack(b"[1]"), "not the JSON", id="JSON that is no release"),
        pytest.param(
            pack(b'{"name": "a", "x": ' + b"[" * 200_000), "not the JSON", id="JSON nested without end"
        ),
        pytest.param(
            pack({"name": "a", "hooks": [{"weight": "1"}]}), "not the JSON", id="a field of the wrong type"
        ),
        pytest.param(pack({"name": "a", "hooks": [{}] * 501}), "more than 500 hooks", id="too many hooks"),
        pytest.param(
            pack({"name": "a", "hooks": [{}] * 200_000}),
            "too many values",
            id="hooks that would fill the memory",
        ),
        pytest.param(
            pack({"name": "a", "manifest": f"kind: Role\n{BOMB}"}), "too many values", id="an alias bomb"
        ),
        pytest.param(
            pack({"name": "a", "manifest": "- " * 200_000}), "too deeply", id="YAML nested without end"
        ),
        pytest.param(pack({"name": "a", "manifest": "password: [hunter2"}), "not YAML", id="broken YAML"),
    ],
)
def test_a_bad_record_is_refused_with_its_cause_and_never_quoted(data, cause):
    with pytest.raises(BadReleaseRecord, match=cause) as refused:
        read(data).chart()
    assert "hunter2" not in str(refused.value)


def test_a_gzip_bomb_is_not_inflated_past_the_limit():
    data = pack(bytes(8 * MAX_INFLATED_BYTES))
    tracemalloc.start()
    try:
        with pytest.raises(BadReleaseRecord, match="inflates past 16 MiB"):
            read(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * MAX_INFLATED_BYTES


def amended(content):
    record = read(pack(content))
    after = harden_release_hooks(record.hooks, HardeningOptions(1, 1), record.runs_as)
    return unpack(record.rewritten([new for new in after if new not in record.hooks]))


def test_a_rewritten_record_keeps_unknown_fields_and_numbers_exactly():
    release = release_json([hook_job("clean", "pre-delete", policy="hook-succeeded")], future="ODD")
    release["hooks"][0]["future"] = "ODD"
    odd = b'[12345678901234567890123456789,1.10,1e400,"\\u003c\\u00e9"]'
    before = json.dumps(release, separators=(",", ":")).encode().replace(b'"ODD"', odd)

    assert amended(before) == before.replace(
        b'["hook-succeeded"]', b'["hook-succeeded","before-hook-creation"]'
    )


def test_a_record_that_quotes_its_own_hooks_is_not_rewritten_in_the_wrong_place():
    release = release_json([hook_job("clean", "pre-delete", policy="hook-succeeded")])
    with pytest.raises(BadReleaseRecord, match="copy"):
        amended(release | {"config": {"copy": release["hooks"]}})


def test_an_account_that_a_workload_runs_as_keeps_its_policy():
    accounts = hooks(
        account("app", NAMESPACE) + account("ap", NAMESPACE), "pre-install", policy="hook-failed"
    )
    release = release_json([*accounts, deployment("app", NAMESPACE, pod_spec("app"))])

    policies = [entry["delete_policies"] for entry in json.loads(amended(release))["hooks"]]

    assert policies == [["hook-failed"], ["hook-failed", "before-hook-creation"]]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data())
def test_a_damaged_record_is_read_or_refused(data):
    manifests = [
        *hooks(account("a", NAMESPACE, rule("", "pods", "get")), "pre-delete", weight=3),
        hook_job("clean", "pre-delete", "a", script="kubectl get pods", policy="hook-failed"),
    ]
    content = bytearray(json.dumps(release_json(manifests)).encode())
    for _ in range(3):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.sampled_from(b"[{&*!:- 0x\\"))
    try:
        rewritten = amended(bytes(content))
    except BadReleaseRecord:
        return
    assert len(read(pack(rewritten)).hooks) == len(read(pack(bytes(content))).hooks)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("kubectl wait job/migrate --for=condition=complete", True),
        ('args: ["job-wr", "migrate"]', True),
        ("args:\n- job\n- migrate", True),
        ("kubectl wait job/migrate-old", False),
        ("name: migrate", False),
    ],
)
def test_whether_the_release_waits_for_a_hook_job(command, expected):
    assert read(pack({"name": "app", "manifest": command})).awaits("migrate") is expected
