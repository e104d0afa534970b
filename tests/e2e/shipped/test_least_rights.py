"""What pruneguard's own token may and may not do, tried as dry runs against the shipped chart."""

import contextlib
from functools import partial

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.flux.objects import HELM_RELEASE
from lab.lab import MODE_LABEL, unique
from lab.scenarios.helm import hook_account
from lab.scenarios.helm.chartparts import pod_spec
from lab.scenarios.objects import secret
from lab.scenarios.protection import claim_manifest, volume_of
from lab.shipped.install import CONFIGURATIONS, POLICIES, Shipped
from lab.standins.metadata import manifest, marked
from lab.traffic import held_secret
from lab.wait import wait_for
from tests.e2e.shipped.argocd_requests import REQUESTS, attempts_on_argo_cd
from tests.support.cli import report

OF_RELEASE = {"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": "elsewhere"}
HARDENED, TTL = "pruneguard.io/hardened", "ttlSecondsAfterFinished"
POLICY = "persistentVolumeReclaimPolicy"
ELSEWHERE = {"name": "elsewhere", "namespace": "elsewhere"}


@pytest.fixture
def shipped(lab, no_guard):
    with Shipped(lab, helm=4) as shipped:
        yield shipped


def attempts(lab, shipped):
    """Requests with pruneguard's token, by what they do."""
    api, own = lab.api.with_token(lab.token(shipped.namespace, "pruneguard")), shipped.namespace
    homes = {mode: lab.namespace("rights", mode) for mode in ("enforce", "audit", "off", None)}
    homes["annotated"] = unique("rights")
    lab.api.create(
        marked(manifest("v1/Namespace", homes["annotated"]), "annotations", {MODE_LABEL: "enforce"})
    )

    def delete(obj, annotations=None):
        target = address(lab.api.apply(marked(obj, "annotations", annotations) if annotations else obj))
        return lambda: api.delete(*target, dry_run=True)

    def create(obj):
        return lambda: api.create(obj, dry_run=True)

    def update(kind, name, namespace, change):
        def send():
            change(obj := lab.api.require(kind, name, namespace))
            api.update(obj, dry_run=True)

        return send

    def redirect(configuration):
        configuration["webhooks"][0]["clientConfig"]["service"] |= ELSEWHERE

    def event(name, component):
        about = {"kind": "Secret", "name": "plain", "namespace": homes[None]}
        return manifest("v1/Event", name, homes[None], involvedObject=about, source={"component": component})

    def job(name, annotations):
        spec = {TTL: 60, "suspend": True, "template": {"spec": pod_spec() | {"restartPolicy": "Never"}}}
        target = address(
            lab.api.create(
                marked(manifest("batch/v1/Job", name, homes[None], spec=spec), "annotations", annotations)
            )
        )
        return lambda patch: partial(api.patch, *target, patch, dry_run=True)

    hardened, authored = job("hardened", {HARDENED: f"{TTL}=60"}), job("authored", {"a": "b"})
    no_ttl = {"metadata": {"annotations": {HARDENED: None}}, "spec": {TTL: None}}
    record = {"pruneguard.io/record": "deferral"}
    token = marked(secret("pruneguard-tls", own), "annotations", {"kubernetes.io/service-account.name": "x"})
    found = {f"delete a Secret in {mode}": delete(secret("plain", home)) for mode, home in homes.items()}
    found |= {
        f"delete a release's Secret in {mode}": delete(secret("helm", homes[mode]), OF_RELEASE)
        for mode in ("audit", "off", None)
    }
    for mode in ("audit", None):
        of_helm = secret("record", homes[mode]) | {"type": "helm.sh/release.v1"}
        found[f"delete a release record in {mode}"] = delete(of_helm)
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    for whose, mode, marks in (
        ("a", "enforce", None),
        ("a release's", "enforce", OF_RELEASE),
        ("a release's", None, OF_RELEASE),
    ):
        claim = manifest("v1/PersistentVolumeClaim", unique("data"), homes[mode], spec=storage)
        found[f"delete {whose} claim in {mode}"] = delete(claim, marks)
    chart = {"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    spec = {"interval": "1h", "suspend": True, "chart": chart}
    installer = manifest(HELM_RELEASE, "app", homes[None], spec=spec)
    installer = address(lab.api.create(marked(installer, "labels", {"sharding.fluxcd.io/key": "none"})))

    def change_status(before=homes[None], **fields):
        def send():
            lab.api.patch(*installer, {"status": {"storageNamespace": before}}, subresource="status")
            api.patch(*installer, {"status": fields}, subresource="status")

        return send

    found["call off an uninstall"] = change_status(storageNamespace=None)
    found["restore an uninstall"] = change_status(None, storageNamespace=homes[None])
    found["point an uninstall elsewhere"] = change_status(storageNamespace="elsewhere")

    def change_spec(**spec):
        mark = {"annotations": {"pruneguard.io/wait-disabled-for": "uid"}}
        return partial(api.patch, *installer, {"metadata": mark, "spec": spec}, dry_run=True)

    found["skip an uninstall's wait"] = change_spec(uninstall={"disableWait": True})
    found["skip an uninstall's hooks"] = change_spec(uninstall={"disableHooks": True})
    found["have an uninstall orphan"] = change_spec(uninstall={"deletionPropagation": "orphan"})
    found["rename a release"] = change_spec(releaseName="other")
    found |= attempts_on_argo_cd(lab, api, homes[None])

    def volume(policy, *, is_kept=False):
        target = address(volume_of(claim_manifest(lab, "data", homes[None], policy=policy)))
        mark = {"labels": {"pruneguard.io/kept": lab.api.require(*target)["metadata"]["uid"]}}
        lab.api.patch(*target, {"metadata": mark if is_kept else {}})
        return mark, lambda **patch: partial(api.patch, *target, patch, dry_run=True)

    (mark, plain), (own_mark, retained) = volume("Delete"), volume("Retain")
    _, kept = volume("Retain", is_kept=True)
    found |= {
        "keep a volume": plain(metadata=mark, spec={POLICY: "Retain"}),
        "free a kept volume": kept(spec={POLICY: "Delete"}),
        "free a retained volume": retained(spec={POLICY: "Delete"}),
        "mark a retained volume as kept": retained(metadata=own_mark),
        "give a kept volume to a claim": kept(spec={"claimRef": ELSEWHERE}),
        "offer a kept volume to all": kept(spec={"claimRef": None}),
        "annotate a kept volume": kept(metadata={"annotations": {"a": "b"}}),
    }
    role = "rbac.authorization.k8s.io/v1/ClusterRole"
    return found | {
        "delete an enforced Namespace": lambda: api.delete("Namespace", homes["enforce"], dry_run=True),
        "delete a Namespace with no mode": lambda: api.delete("Namespace", homes[None], dry_run=True),
        "delete a ClusterRole": delete(manifest(role, unique("plain"))),
        "delete a release's ClusterRole": delete(manifest(role, unique("helm")), OF_RELEASE),
        "delete its own Deployment": lambda: api.delete("Deployment", "pruneguard", own, dry_run=True),
        "delete its policy": lambda: api.delete(POLICIES[0], "pruneguard-deletes", dry_run=True),
        "label a Namespace": update("Namespace", homes[None], None, lambda _: None),
        "take back its own TTL": hardened(no_ttl),
        "remove an author's TTL": authored(no_ttl),
        "shorten a TTL": hardened({"spec": {TTL: 0}}),
        "start a Job": hardened({"spec": {"suspend": False}}),
        "write a record": create(marked(manifest("v1/ConfigMap", "record", own), "labels", record)),
        "change its profiles": update(
            "ConfigMap", "pruneguard-profiles", own, lambda obj: obj["metadata"]["labels"].update(record)
        ),
        "create another Secret": create(secret("other", own)),
        "create a lasting token": create(token | {"type": "kubernetes.io/service-account-token"}),
        "create another Lease": create(manifest("coordination.k8s.io/v1/Lease", "other", own)),
        "write its own Event": create(event("pruneguard.1", "pruneguard")),
        "write the kubelet's Event": create(event("pod.1", "kubelet")),
        "update its webhooks": update(CONFIGURATIONS[0], "pruneguard", None, lambda _: None),
        "point a webhook elsewhere": update(CONFIGURATIONS[0], "pruneguard", None, redirect),
    }


def is_up(lab, shipped):
    return report(lab, "status", "--pruneguard-namespace", shipped.namespace)["up"]


def permitted(requests):
    names = set()
    for name, send in requests.items():
        try:
            send()
            names.add(name)
        except ApiError as error:
            assert error.code == 403, f"{name}: {error}"
    return names


def wait_until_permitted(requests, expected):
    """The API server takes a moment to take up a change of roles or policies."""
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: permitted(requests) == expected, "the rights to apply")
    assert permitted(requests) == expected


OWN_WORK = {"write a record", "write its own Event", "update its webhooks"}
OPTED_IN = {"delete a Secret in enforce", "delete a Secret in annotated", "delete an enforced Namespace"}
HAND_OVER = {"delete a release's claim in enforce", "call off an uninstall", "restore an uninstall"}
HAND_OVER |= {"skip an uninstall's wait"}


def test_the_api_server_confines_its_token_to_less_than_rbac_alone_would(lab, shipped):
    shipped.deploy({"replicas": 0}, wait=False)
    wait_for(lambda: is_up(lab, shipped) is False, "status to show that no replica is up")
    requests = attempts(lab, shipped)
    strictest = OWN_WORK | OPTED_IN | HAND_OVER | {"delete a release's ClusterRole", "take back its own TTL"}
    strictest |= {"keep a volume", "free a kept volume"}
    strictest |= REQUESTS
    wait_until_permitted(
        requests, strictest | {"delete a release's Secret in None", "delete a release record in None"}
    )

    shipped.deploy({"rbac": {"delete": {"onlyEnforced": True}}}, wait=False)
    wait_until_permitted(requests, strictest)

    for binding in lab.api.list(POLICIES[0], labels="app.kubernetes.io/name=pruneguard"):
        lab.api.delete(*address(binding))
    wait_until_permitted(requests, requests.keys() - {"delete its policy", "label a Namespace"})


def test_a_read_only_installation_can_change_nothing_and_still_reports_until_it_is_upgraded(lab, shipped):
    network = {"enabled": True, "apiServerCIDRs": ["127.0.0.1/32"]}
    shipped.deploy(
        {"replicas": 1, "shutdownSeconds": 0, "rbac": {"readOnly": True}, "networkPolicy": network}
    )

    wait_until_permitted(attempts(lab, shipped), OWN_WORK)
    assert lab.api.get(CONFIGURATIONS[1], "pruneguard") is None
    assert lab.api.require("NetworkPolicy", "pruneguard", shipped.namespace)["spec"]["egress"]
    wait_for(lambda: shipped.metric("pruneguard_registered"), "the server to count as registered")
    assert is_up(lab, shipped)
    with hook_account.set_up(lab, 4, "enforce", "fixed") as release:
        release.linger()
        assert "Enforce mode would defer" in release.uninstall().stderr
    assert shipped.metric("pruneguard_reviews_total", webhook="hooks")

    with held_secret(lab) as held:
        verdicts.wait_for_verdict(lab, held, "warn")
        shipped.deploy({"rbac": {"readOnly": False}})
        verdicts.wait_for_verdict(lab, held, "deny")
    assert "hooks.pruneguard.io" not in str(lab.api.require(CONFIGURATIONS[0], "pruneguard")["webhooks"])
