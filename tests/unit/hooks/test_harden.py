"""Hardening adds what is missing, and never overrides an author."""

import copy

import pytest

from lab.scenarios.helm.chartparts import account, annotated, job, manifest, pod_spec, rule
from lab.standins.metadata import marked
from tests.support.charts import NAMESPACE, as_hook, hook_job, hooks, pack, release_json
from webhook.deployers.helm.record import ReleaseRecord
from webhook.hooks.harden import (
    HARDENED,
    harden,
    is_reapplied,
    json_patch,
    phases_of,
    with_hardened_annotation,
    without_added_ttl,
)
from webhook.hooks.harden_release import harden_release_hooks
from webhook.hooks.options import DEADLINE, HARDEN, TTL, HardeningOptions

DEFAULTS = HardeningOptions(ttl=600, deadline=60)
ACCOUNT, ROLE, BINDING = RBAC = account("z", NAMESPACE, rule("", "pods", "get"))
PLAIN = job("job", NAMESPACE, pod_spec())
ARGO = "argocd.argoproj.io/hook"
CONFIG_SYNC = "configmanagement.gke.io/managed"


def with_spec(body, **fields):
    return body | {"spec": body["spec"] | fields}


def changes(body):
    return " ".join(map(str, harden(as_hook(body), DEFAULTS.overridden_by(body))))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        pytest.param(hook_job("a", "post-install"), "ttlSecondsAfterFinished=600", id="a Job gets a TTL"),
        pytest.param(
            hook_job("a", "pre-delete"),
            "ttlSecondsAfterFinished=600 activeDeadlineSeconds=60",
            id="a delete hook gets a deadline too",
        ),
        pytest.param(
            hook_job("a", "pre-upgrade,pre-delete"),
            "ttlSecondsAfterFinished=600",
            id="a Job that may be a migration gets no deadline",
        ),
        pytest.param(
            with_spec(hook_job("a", "pre-delete"), ttlSecondsAfterFinished=0, activeDeadlineSeconds=9),
            "",
            id="the author's values stay, 0 included",
        ),
        pytest.param(
            annotated(hook_job("a", "test"), {"helm.sh/resource-policy": "keep"}),
            "",
            id="a kept Job gets no TTL",
        ),
        pytest.param(
            annotated(PLAIN, {ARGO: "PostDelete"}),
            "ttlSecondsAfterFinished=3600 activeDeadlineSeconds=60",
            id="Argo CD gets an hour to see its Job",
        ),
        pytest.param(
            with_spec(annotated(PLAIN, {ARGO: "PreSync"}), ttlSecondsAfterFinished=0),
            "ttlSecondsAfterFinished=3600",
            id="also if its author gave it less",
        ),
        pytest.param(
            hooks([ROLE], "test", policy="Hook-Failed ")[0],
            "helm.sh/hook-delete-policy=hook-failed,before-hook-creation",
            id="RBAC gets before-hook-creation",
        ),
        pytest.param(
            hooks([manifest("v1", "Secret", "a")], "test", policy="hook-failed")[0],
            "",
            id="a kind that holds data does not",
        ),
        pytest.param(
            annotated(hook_job("a", "pre-delete", policy="hook-failed"), {HARDEN: "disabled"}),
            "",
            id="a hook can opt out",
        ),
        pytest.param(
            annotated(hook_job("a", "pre-delete"), {TTL: "disabled", DEADLINE: "5"}),
            "activeDeadlineSeconds=5",
            id="a hook can opt out of one default",
        ),
    ],
)
def test_changes(body, expected):
    assert changes(body) == expected


@pytest.mark.parametrize("annotations", [{}, {ARGO: "Skip"}, {"helm.sh/hook": "crd-install"}])
def test_an_annotation_that_makes_nothing_run_makes_no_hook(annotations):
    assert not phases_of(as_hook(annotated(PLAIN, annotations)))


@pytest.mark.parametrize(
    ("field", "marks", "expected"),
    [
        pytest.param("labels", {"kapp.k14s.io/app": "1700000000"}, True, id="kapp"),
        pytest.param("annotations", {CONFIG_SYNC: "enabled"}, True, id="Config Sync"),
        pytest.param("annotations", {CONFIG_SYNC: "disabled"}, False, id="Config Sync is told to keep off"),
        pytest.param("annotations", {"kapp.k14s.io/change-group": "a"}, False, id="a chart's hint for kapp"),
    ],
)
def test_a_hook_that_would_be_put_back_after_its_ttl_is_exempt(field, marks, expected):
    assert is_reapplied(marked(hook_job("a", "post-install"), field, marks)) == expected


@pytest.mark.parametrize("value", ["-1", "1h", "", "²", "9" * 10, "9" * 5000])
def test_a_bad_default_is_named_and_ignored(value):
    options = DEFAULTS.overridden_by(annotated(manifest("v1", "Namespace", "shop"), {TTL: value}))
    assert options.ttl == 600
    assert options.problems == (f'{TTL} on Namespace shop is ignored: it must be 0 or more, or "disabled".',)


def test_a_patch_records_itself_and_leaves_nothing_to_do():
    body = hook_job("a", "pre-delete", policy="hook-failed")
    patched = copy.deepcopy(body)
    for step in json_patch(body, with_hardened_annotation(body, harden(as_hook(body), DEFAULTS))):
        *parents, key = (part.replace("~1", "/") for part in step["path"].split("/")[1:])
        target = patched
        for parent in parents:
            target = target[parent]
        target[key] = step["value"]

    assert patched["metadata"]["annotations"]["pruneguard.io/hardened"] == changes(body)
    assert changes(patched) == ""


def delete_hooks(objects, **marks):
    return hooks(objects, "pre-delete", **marks)


def clean(name="job", user="z", **marks):
    return hook_job(name, "pre-delete", user, **marks)


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        pytest.param([*delete_hooks(RBAC, weight=-1), clean()], [-1, -1, -1, 0], id="a sound order stays"),
        pytest.param([*delete_hooks(RBAC), clean()], [-1, -1, -1, 0], id="what has no weight moves ahead"),
        pytest.param(
            [*delete_hooks(RBAC), clean(weight=-5)],
            [-6, -6, -6, -5],
            id="it moves ahead of the Job's own weight",
        ),
        pytest.param([*delete_hooks(RBAC, weight=5), clean()], [5, 5, 5, 6], id="else the Job moves behind"),
        pytest.param(
            [*delete_hooks([ACCOUNT], weight=-1), *delete_hooks([ROLE, BINDING], weight=2), clean()],
            [-1, 2, 2, 3],
            id="late RBAC counts too",
        ),
        pytest.param(
            [*delete_hooks(RBAC, weight=5), clean(weight=1)],
            [5, 5, 5, 1],
            id="the author's weights are never overridden",
        ),
        pytest.param(
            [*delete_hooks(RBAC, weight=5), clean(), clean("next", "default", weight=1)],
            [5, 5, 5, 0, 1],
            id="a Job does not overtake another",
        ),
        pytest.param(
            [*delete_hooks(RBAC, weight=5), clean("a-backup"), clean("b-wipe", "default")],
            [5, 5, 5, 0, 0],
            id="nor one that follows it by name",
        ),
        pytest.param(
            [*delete_hooks(RBAC, weight=5), annotated(clean(), {HARDEN: "disabled"})],
            [5, 5, 5, 0],
            id="a hook that opted out does not move",
        ),
        pytest.param(
            [*hooks(RBAC, "pre-install"), hook_job("job", "pre-install", "z")],
            [0, 0, 0, 0],
            id="an install in flight cannot be changed",
        ),
    ],
)
def test_weights_in_the_record(manifests, expected):
    record = ReleaseRecord(pack(release_json(manifests)), NAMESPACE, {})
    amended = harden_release_hooks(record.hooks, DEFAULTS, record.runs_as)
    assert [hook.weight for hook in amended] == expected
    assert harden_release_hooks(amended, DEFAULTS, record.runs_as) == amended


@pytest.mark.parametrize(
    ("note", "ttl", "left"),
    [
        pytest.param("ttlSecondsAfterFinished=60", 60, {HARDENED: None}, id="all that it added"),
        pytest.param("a=1 ttlSecondsAfterFinished=60", 60, {HARDENED: "a=1"}, id="beside another change"),
        pytest.param("a=1", 60, None, id="the author's"),
        pytest.param("ttlSecondsAfterFinished=60", 6, None, id="one that was changed since"),
    ],
)
def test_only_its_own_ttl_is_taken_back(note, ttl, left):
    job = {"metadata": {"annotations": {HARDENED: note}}, "spec": {"ttlSecondsAfterFinished": ttl}}

    patch = without_added_ttl(job)

    assert (patch and patch["metadata"]["annotations"]) == left
