"""Releases with hooks in the lab, and what tests read from them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.lab import unique
from lab.scenarios.helm.chart import RENDERED
from lab.scenarios.helm.chartparts import hook, job, manifest, pod_spec
from lab.scenarios.helm.release import Release
from lab.wait import wait_for
from tests.support.charts import pack, unpack

HELMS = pytest.mark.parametrize("helm", [3, 4], ids=["Helm 3", "Helm 4"])
needs_upstream = pytest.mark.skipif(not RENDERED.is_dir(), reason=f"no upstream charts in {RENDERED}")
STAMP = "pruneguard.io/release"


def hook_job(name, events, account="default", *, script="true", mounts=(), pod_annotations=None, **marks):
    """A Job that is a Helm hook for these events, in its release's namespace."""
    spec = pod_spec(account, script=script, mounts=mounts)
    return hook(job(name, None, spec, pod_annotations), events, **marks)


def release_of(lab, helm, mode, manifests):
    """A release in a new namespace, not yet installed. `manifests` may be a function of that namespace."""
    namespace = lab.namespace("hooks", mode)
    return Release(
        lab, helm, unique("app"), namespace, manifests(namespace) if callable(manifests) else manifests
    )


def side_by_side(*checks):
    """Run checks in parallel. Most of a check's time is spent waiting for controllers."""
    with ThreadPoolExecutor(len(checks)) as pool:
        return [future.result() for future in [pool.submit(check) for check in checks]]


def helm_messages(result):
    """Helm's errors and warnings as one line of plain text. It logs each line of a warning by itself."""
    lines = (line.partition("] ")[2] or line for line in result.stderr.splitlines())
    plain = (line.strip('"').removeprefix("Warning: ").replace('\\"', '"') for line in lines)
    return " ".join(" ".join(plain).split())


def record_secret(release, revision=1):
    return release.lab.api.require(
        "Secret", f"sh.helm.release.v1.{release.name}.v{revision}", release.namespace
    )


def recorded_hooks(release, revision=1):
    """The hooks in a release record, by `Kind/name`."""
    hooks = json.loads(unpack(record_secret(release, revision)["data"]["release"]))["hooks"]
    return {f"{entry['kind']}/{entry['name']}": entry for entry in hooks}


def made_up_record(namespace, name, status, release, revision=1):
    """A release record that Helm did not write."""
    secret = manifest("v1", "Secret", f"sh.helm.release.v1.{name}.v{revision}", namespace)
    secret["metadata"]["labels"] = {"owner": "helm", "name": name, "status": status, "version": str(revision)}
    return secret | {"type": "helm.sh/release.v1", "data": {"release": pack(release)}}


def is_recorded(lab, namespace):
    """Whether pruneguard has an uninstall in that namespace on record."""
    stored = lab.api.list("ConfigMap", "pruneguard-system", labels="pruneguard.io/record=uninstall")
    return any(json.loads(one["data"]["record"])["release"][1] == namespace for one in stored)


def wait_until_swept(lab, namespace):
    wait_for(lambda: not is_recorded(lab, namespace), f"the sweep of {namespace} to end")


def wait_for_report(release, reason, *texts):
    """Wait until each text is in some Event. How a report is divided among Events depends on timing."""

    def missing():
        messages = release.events(reason)
        return [text for text in texts if not any(text in message for message in messages)]

    try:
        wait_for(lambda: not missing(), reason)
    except TimeoutError:
        raise AssertionError(f"no {reason} Event says {missing()}: {release.events(reason)}") from None


def last_warnings(lab):
    """The warnings on this thread's last request, as one line."""
    return " ".join(" ".join(lab.api.warnings).split())
