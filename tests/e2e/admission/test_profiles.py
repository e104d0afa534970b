"""A user's profile takes effect without a restart. The one used here is the example in the docs."""

import re
from types import SimpleNamespace

import pytest

from lab import verdicts
from lab.scenarios.helm.chartparts import crd, deployment, manifest, pod_spec
from lab.scenarios.objects import force_delete, secret
from lab.wait import wait_for
from tests.support.paths import ROOT

DOCS = (ROOT / "docs" / "profiles.md").read_text()
EXAMPLE = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)[0]
GROUP = "backup.example.com"


@pytest.fixture
def backups(lab):
    """Only the tenant has a mode. The operator has no RBAC, so nothing can be guessed of it."""
    lab.install_crds([crd("Backup", GROUP), crd("Bundle", GROUP)])
    tenant, system = lab.namespace("tenant", "enforce"), lab.namespace("backup-system")
    backup = manifest(f"{GROUP}/v1", "Backup", "nightly", tenant, spec={"credentials": "bucket"})
    backup["metadata"]["finalizers"] = [f"{GROUP}/snapshots"]
    listed = [{"name": "bucket", "namespace": tenant}]
    bundle = manifest(f"{GROUP}/v1", "Bundle", "keys", system, spec={"secrets": listed})
    credentials, home = secret("bucket", tenant), manifest("v1", "Namespace", system)
    objects = [backup, bundle, credentials, deployment("backup-operator", system, pod_spec())]
    for obj in objects:
        lab.api.create(obj)
    yield SimpleNamespace(credentials=credentials, bundle=bundle, home=home)
    for obj in objects:
        force_delete(lab, obj)


def write(file, text):
    """At once, as the kubelet updates a mounted ConfigMap."""
    draft = file.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(file)


def test_the_example_applies_beside_a_bad_file_and_outlasts_a_bad_edit(lab, start_guard, backups, tmp_path):
    def wait_for_complaint(text):
        def complaints():
            return [line["cause"] for line in guard.logs() if line["event"] == "bad-profile"]

        wait_for(lambda: any(text in cause for cause in complaints()), f"a complaint about {text}")

    guard = start_guard("--profiles", str(tmp_path))
    reasons = [
        (backups.credentials, "the operator needs to delete the snapshots"),
        (backups.home, f"must stay to remove the finalizer {GROUP}/snapshots"),
        (backups.bundle, "It deletes Secret"),
    ]
    assert [verdicts.ask(lab, obj).verdict for obj, _ in reasons] == ["allow"] * 3

    write(tmp_path / "a-typo.yaml", EXAMPLE.replace("{spec.credentials}", "{spec..credentials}"))
    write(tmp_path / "backups.yaml", EXAMPLE)

    wait_for_complaint("a-typo.yaml: needs.0.provider.name")
    for obj, reason in reasons:
        text = verdicts.wait_for_verdict(lab, obj, "deny").text
        assert "would strand Backup" in text
        assert reason in text
    assert guard.metric("pruneguard_bad_profiles") == 1

    write(tmp_path / "backups.yaml", EXAMPLE.replace("reason:", "raisin:"))

    wait_for_complaint("backups.yaml: needs.0.r")
    assert verdicts.ask(lab, backups.credentials).verdict == "deny"

    for name in ("a-typo.yaml", "backups.yaml"):
        (tmp_path / name).unlink()

    wait_for(lambda: guard.metric("pruneguard_bad_profiles") == 0, "the gauge to fall")
    for obj, _ in reasons:
        verdicts.wait_for_verdict(lab, obj, "allow")
