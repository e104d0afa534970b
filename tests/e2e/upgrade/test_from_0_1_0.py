"""Today's server takes over what version 0.1.0 has stored, and finishes the work that it left.

`stored_by_0_1_0.yaml` is what that version wrote. Do not regenerate it: clusters hold these very bytes.
"""

import base64
import hashlib
import json
import re
import ssl
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.helm.chartparts import (
    RBAC,
    account,
    annotated,
    crd,
    deployment,
    hook,
    manifest,
    pod_spec,
    rule,
)
from lab.scenarios.helm.release import fixed_namespace
from lab.scenarios.objects import exists, force_delete, live, secret, wait_until_gone
from lab.standins import operator
from lab.standins.kubelet.node import Kubelet
from lab.standins.metadata import marked
from lab.wait import wait_for
from tests.support.cli import kind_and_name, report

HOME, TENANT, OPERATORS = "upgrade-pruneguard", "upgrade-shop", "upgrade-operators"
GROUP = "upgrade.example.com"
PROFILE = f"""
version: 1
name: widgets
needs:
  - kind: Widget.{GROUP}
    each: spec.secrets
    provider: {{kind: Secret, name: "{{item.name}}"}}
    reason: the widget signs off with
"""
STORED = Path(__file__).with_name("stored_by_0_1_0.yaml")


def manifests():
    """The objects that the records speak of."""
    env = {"KIND": f"Widget.{GROUP}", "FINALIZER": f"{GROUP}/cleanup"}
    rights = rule(GROUP, "widgets", "get", "list", "watch", "update")
    needs = {"secrets": [{"name": "pruned"}, {"name": "overridden"}]}
    return SimpleNamespace(
        operator=[
            *account("widget-operator", OPERATORS, rights, cluster_wide=True),
            deployment("widgets", OPERATORS, pod_spec("widget-operator", image=operator.IMAGE, env=env)),
        ],
        widget=manifest(f"{GROUP}/v1", "Widget", "one", TENANT, spec=needs),
        pruned=secret("pruned", TENANT),
        overridden=secret("overridden", TENANT),
        account=manifest("v1", "ServiceAccount", "web", TENANT),
        pod=manifest(
            "v1", "Pod", "web", TENANT, spec=pod_spec("web") | {"terminationGracePeriodSeconds": 300}
        ),
        hook=hook(manifest("v1", "ServiceAccount", "migrate", TENANT), "pre-install"),
    )


@pytest.fixture
def left(lab, no_guard):
    """The cluster as 0.1.0 left it: a refused prune, an overridden cascade and an unfinished uninstall."""
    left = manifests()
    lab.install_crds([definition := crd("Widget", GROUP)])
    for name, mode in ((HOME, None), (TENANT, "enforce"), (OPERATORS, "enforce")):
        fixed_namespace(lab, name, mode)
    kustomization = lab.api.create(gitops.kustomization(lab, "upgrade-shop"))
    gitops.commit(lab, kustomization, [])
    flux = {
        f"kustomize.toolkit.fluxcd.io/{key}": kustomization["metadata"][key] for key in ("name", "namespace")
    }
    helm = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": TENANT}
    # 0.1.0 stored the name of the user who ran Helm but not the groups, so the right has to go by the name.
    rights = manifest(
        f"{RBAC}/v1", "RoleBinding", "admin", TENANT, subjects=[{"kind": "User", "name": "admin"}]
    )
    rights["roleRef"] = {"kind": "ClusterRole", "name": "cluster-admin"}
    objects = [left.widget, *left.operator, marked(left.pruned, "labels", flux), left.overridden, rights]
    objects += [annotated(left.account, helm), left.hook, left.pod]
    for obj in objects:
        lab.api.create(obj)
    wait_for(lambda: live(lab, left.widget)["metadata"].get("finalizers"), "the operator's finalizer")
    wait_for(lambda: live(lab, left.pod)["status"]["phase"] == "Running", "the Pod to run")
    Kubelet.of(lab).linger(live(lab, left.pod))
    lab.api.delete(*address(left.pod))
    yield left
    lab.api.delete(*address(left.pod), grace=0)
    for obj in (*objects, kustomization, definition):
        force_delete(lab, obj)
    for name in (HOME, TENANT, OPERATORS):
        lab.api.delete("Namespace", name)


def with_live_uids(lab, config_map):
    """A record in which the time is now, and each object that still exists has its UID in this cluster."""
    text, name = config_map["data"]["record"], config_map["metadata"]["name"]
    record = json.loads(text)
    objects = {record["uid"]: record["target"]} if "target" in record else record.get("covers", {})
    for old, (kind, namespace, object_name) in objects.items():
        new = lab.api.require(kind, object_name, namespace)["metadata"]["uid"]
        text, name = text.replace(old, new), name.replace(digest(old), digest(new))
    text = re.sub(r'"at":[\d.]+', f'"at":{time.time()}', text)
    return config_map | {"metadata": config_map["metadata"] | {"name": name}, "data": {"record": text}}


def digest(uid):
    """The end of the name of a record that is about this UID."""
    return hashlib.sha256(uid.encode()).hexdigest()[:24]


def with_new_keys(stored):
    """The Secret with keys, which the fixture leaves out. Its certificates are signed again, as of now."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "tls")}
    pem, files = serialization.Encoding.PEM, {}
    for name, key in keys.items():
        old = x509.load_pem_x509_certificate(base64.b64decode(stored["data"][f"{name}.crt"]))
        start = datetime.now(UTC) - timedelta(hours=1)
        end = start + (old.not_valid_after_utc - old.not_valid_before_utc)
        new = x509.CertificateBuilder(
            old.issuer, old.subject, key.public_key(), old.serial_number, start, end
        )
        for extension in old.extensions:
            new = new.add_extension(extension.value, extension.critical)
        files[f"{name}.crt"] = new.sign(keys["ca"], hashes.SHA256()).public_bytes(pem)
        files[f"{name}.key"] = key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    return stored | {"data": {name: base64.b64encode(files[name]).decode() for name in stored["data"]}}


def test_each_record_and_the_certificate_go_on_working(lab, left, start_guard, tmp_path):
    *config_maps, certificate = yaml.safe_load_all(STORED.read_text())
    stored = {
        one["metadata"]["labels"]["pruneguard.io/record"]: lab.api.create(with_live_uids(lab, one))
        for one in config_maps
    }
    assert stored.keys() == {"deferral", "observation", "passage", "refusal", "uninstall"}
    certificate = lab.api.create(with_new_keys(certificate))
    (tmp_path / "widgets.yaml").write_text(PROFILE)

    guard = start_guard("--profiles", str(tmp_path), namespace=HOME)

    served = ssl.get_server_certificate(("127.0.0.1", guard.port))
    assert served == base64.b64decode(certificate["data"]["tls.crt"]).decode()
    assert guard.metric("pruneguard_unreadable_records") == 0
    # The observation: the finalizer was added before this server started.
    denial = verdicts.judged(lab, manifest("v1", "Namespace", OPERATORS))
    assert denial.verdict == "deny"
    assert f"must stay to remove the finalizer {GROUP}/cleanup" in denial.text
    # The passage: the Widget needs both Secrets, and the override covers one.
    assert verdicts.judged(lab, left.overridden).verdict == "allow"
    assert verdicts.judged(lab, left.pruned).verdict == "deny"
    # The refusal.
    assert (
        "upgrade-shop was refused the prune"
        in verdicts.wait_for_event(lab, left.pruned, "Leftover")["message"]
    )
    # The uninstall: its sweep goes on.
    wait_until_gone(lab, left.hook)
    # The deferral waits for its Pod, and is then carried out.
    [deferred] = report(lab, "status", "-n", TENANT, "--pruneguard-namespace", HOME)["deferred"]
    assert (kind_and_name(deferred["object"]), deferred["state"]) == ("ServiceAccount/web", "waiting")
    assert [kind_and_name(one) for one in deferred["waitFor"]] == ["Pod/web"]
    assert exists(lab, left.account)

    Kubelet.of(lab).release(live(lab, left.pod))

    wait_until_gone(lab, left.account, stored["deferral"], stored["uninstall"])
    wait_for(lambda: guard.metric("pruneguard_deferrals_ended_total", outcome="deleted") == 1, "the count")
    assert live(lab, certificate) == certificate
