"""The shipped chart with its other values: fewer rights, other sources of certificates, and monitoring."""

import json
import shutil
import time
from base64 import b64decode, b64encode

import pytest
import urllib3
import yaml

from lab import verdicts
from lab.guard import EXECUTABLE
from lab.sandbox import free_port
from lab.scenarios.helm import hook_account
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.objects import annotate, exists, secret
from lab.scenarios.protection import CONFIRM, bound_claim, tenant_namespace
from lab.shipped.install import CHART, CONFIGURATIONS, Shipped
from lab.standins.metadata import manifest
from lab.traffic import held_secret
from lab.wait import wait_for
from webhook.controllers.certs import pki

CERTS = CHART.parents[1] / "certs"


@pytest.fixture
def shipped(lab, no_guard):
    with Shipped(lab, helm=3) as shipped:
        yield shipped


def values(name, **further):
    return yaml.safe_load((CERTS / name).read_text()) | {"replicas": 1, "shutdownSeconds": 0} | further


@pytest.mark.skipif(not shutil.which("openssl"), reason="certs/make-ca.sh needs openssl")
def test_with_the_fewest_rights_and_the_users_ca_it_says_what_is_off_and_still_guards(lab, shipped):
    folder = lab.sandbox.path("ca")
    lab.run(CERTS / "make-ca.sh", folder)
    files = "--cert", folder / "ca.crt", "--key", folder / "ca.key"
    lab.kubectl("-n", shipped.namespace, "create", "secret", "tls", "pruneguard-ca", *files)
    rbac = {"read": {"apiGroups": ["cluster.x-k8s.io"]}, "delete": {"enabled": False}}
    need = {"kind": "Cluster.cluster.x-k8s.io", "provider": {"kind": "Secret", "name": "{metadata.name}-vpn"}}
    need["reason"] = "the tunnel needs to be closed"
    cascade = {"kind": "ClusterClass.cluster.x-k8s.io", "takes": need["provider"]}
    profiles = {"vpn": {"version": 1, "needs": [need], "cascades": [cascade]}}
    shipped.deploy(values("values-own-ca.yaml", rbac=rbac, profiles=profiles, failurePolicy="Fail"))

    bundles = {b64decode(webhook["clientConfig"]["caBundle"]) for webhook in shipped.webhooks().values()}
    assert bundles == {(folder / "ca.crt").read_bytes()}
    assert "ca.key" not in lab.api.require("Secret", "pruneguard-tls", shipped.namespace)["data"]
    unread = {line["kind"] for line in shipped.logs("kind-unread")}
    assert "Kustomization.kustomize.toolkit.fluxcd.io" in unread
    assert "Cluster.cluster.x-k8s.io" not in unread
    roots = wait_for(lambda: shipped.webhooks().get("roots.delete.pruneguard.io"), "the profile's root")
    assert ["clusterclasses"] in [rule["resources"] for rule in roots["rules"]]
    with held_secret(lab) as held:
        verdicts.wait_for_verdict(lab, held, "deny")
        own = lab.api.create(secret("prod-vpn", held["metadata"]["namespace"]))
        assert "the tunnel" in verdicts.wait_for_verdict(lab, own, "deny").text
    with hook_account.set_up(lab, 3, "enforce", "fixed") as release:
        release.linger()
        # What it cannot delete later it must not defer.
        assert release.uninstall(check=False).returncode == 1
        assert exists(lab, manifest("v1/ServiceAccount", release.account, release.namespace))

    # The off switch: the server leaves it so.
    lab.api.delete(CONFIGURATIONS[0], "pruneguard")
    wait_for(lambda: shipped.logs("not-registered"), "the server to notice")
    assert lab.api.get(CONFIGURATIONS[0], "pruneguard") is None

    said = shipped.uninstall()
    assert "No delete is deferred" in said.stdout + said.stderr
    assert [lab.api.get(kind, "pruneguard") for kind in CONFIGURATIONS] == [None, None]


def test_it_waits_for_cert_managers_certificate_follows_its_renewal_and_writes_no_bundle(lab, shipped):
    lab.install_crds(crd(kind, "cert-manager.io") for kind in ("Certificate", "Issuer"))
    shipped.deploy(values("values-cert-manager.yaml"), wait=False)
    wait_for(lambda: shipped.logs("certificate-awaited"), "the server to wait for its certificate")
    authority = pki.new_authority(time.time())

    def issue():
        """As cert-manager's controller and its CA injector do."""
        spec = lab.api.require("Certificate.cert-manager.io", "pruneguard", shipped.namespace)["spec"]
        pair = pki.issue(authority, spec["dnsNames"], time.time())
        data = {"tls.crt": pair.chain.decode(), "tls.key": pair.key.decode()}
        lab.api.apply(manifest("v1/Secret", spec["secretName"], shipped.namespace, stringData=data))
        for kind in CONFIGURATIONS:
            live = lab.api.require(kind, "pruneguard")
            source = live["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
            assert source == f"{shipped.namespace}/pruneguard"
            trust = {"clientConfig": {"caBundle": b64encode(authority.chain).decode()}}
            webhooks = [{"name": webhook["name"]} | trust for webhook in live["webhooks"]]
            configuration = manifest(f"{live['apiVersion']}/{kind}", "pruneguard", webhooks=webhooks)
            lab.api.apply(configuration, manager="cert-manager-cainjector")
        return pair.chain.decode()

    first = issue()
    shipped.wait_until_serving()
    (replica,) = shipped.replicas
    assert replica.certificate() == first
    renewed = issue()
    wait_for(lambda: replica.certificate() == renewed, "the renewed certificate")
    assert {b64decode(w["clientConfig"]["caBundle"]) for w in shipped.webhooks().values()} == {
        authority.chain
    }


def test_with_every_replica_down_only_what_is_protected_is_refused_and_an_alert_fires(lab, shipped):
    shipped.deploy({"replicas": 1, "shutdownSeconds": 0})
    query = start_prometheus(lab, shipped) if shutil.which("prometheus") else None
    down = 'ALERTS{alertname="PruneguardDown", alertstate="firing"}'
    with held_secret(lab) as held, tenant_namespace(lab) as home:
        data = bound_claim(lab, "data", home["metadata"]["name"])
        for obj in (held, data):
            verdicts.wait_for_verdict(lab, obj, "deny")
        if query:
            wait_for(lambda: query("pruneguard_ready == 1") and not query(down), "Prometheus to see it up")
        lab.kubectl("-n", shipped.namespace, "scale", "deployment/pruneguard", "--replicas=0")
        wait_for(lambda: not any(run.running for run in shipped.runs), "every replica to end")
        assert verdicts.delete(lab, held).verdict == "allow"
        assert [verdicts.fails_closed(lab, obj) for obj in (data, home)] == [True, True]
        annotate(lab, data, CONFIRM, "it has moved")
        assert verdicts.delete(lab, data).verdict == "allow"
    # With no server to repair it, this shows that applying the chart again takes nothing away.
    registered = shipped.webhooks()
    shipped.deploy({"replicas": 0}, wait=False)
    assert shipped.webhooks() == registered
    with hook_account.set_up(lab, 3, "enforce", "fixed") as release:
        release.uninstall()
        assert release.status() is None
    if not query:
        pytest.skip("the deletes went through, but the alert needs prometheus on the PATH")
    wait_for(lambda: query(down), "the alert to fire")


def test_a_ca_secret_that_holds_no_ca_stops_start_up_with_one_line(lab):
    namespace = lab.namespace("no-ca")
    leaf = pki.issue(pki.new_authority(time.time()), ["leaf"], time.time())
    data = {"tls.crt": leaf.chain.decode(), "tls.key": leaf.key.decode()}
    lab.api.create(manifest("v1/Secret", "mine", namespace, stringData=data))
    flags = f"--listen=127.0.0.1:{free_port()}", f"--namespace={namespace}", "--ca-secret=mine"
    result = lab.run(EXECUTABLE, "serve", *flags, check=False)
    expected = f"pruneguard: --ca-secret: Secret {namespace}/mine holds a certificate that is not a CA\n"
    assert (result.returncode, result.stderr) == (2, expected)


def test_a_server_at_another_address_gets_a_new_certificate_from_the_stored_ca(lab, start_guard):
    namespace = lab.namespace("moved")
    authority = pki.new_authority(time.time())
    old = pki.issue(authority, ["elsewhere.example"], time.time())
    fields = zip(("ca.crt", "ca.key", "tls.crt", "tls.key"), (*authority, *old), strict=True)
    data = {name: pem.decode() for name, pem in fields}
    lab.api.create(manifest("v1/Secret", "pruneguard-tls", namespace, stringData=data))
    # It has started only once the API server has accepted its certificate.
    assert start_guard(namespace=namespace).ca() == data["ca.crt"]


def test_the_api_server_accepts_the_flux_examples_release(lab):
    *_, release = yaml.safe_load_all((CHART.parent / "flux" / "pruneguard.yaml").read_text())
    release["metadata"]["namespace"] = "default"
    assert lab.api.create(release, dry_run=True)["spec"]["values"] == release["spec"]["values"]
    # An unknown field is dropped with a warning.
    assert lab.api.warnings == []


def start_prometheus(lab, shipped):
    """It scrapes as the ServiceMonitor says, and evaluates the shipped rules with no waiting time."""
    (replica,) = shipped.replicas
    rules, authority, config = map(lab.sandbox.path, ("rules.yaml", "ca.crt", "prometheus.yaml"))
    groups = yaml.safe_load((CHART / "monitoring" / "alerts.yaml").read_text())
    for rule in groups["groups"][0]["rules"]:
        del rule["for"]
    rules.write_text(json.dumps(groups))
    data = lab.api.require("Secret", "pruneguard-tls", shipped.namespace)["data"]
    authority.write_bytes(b64decode(data["ca.crt"]))
    job = {
        "job_name": "pruneguard",
        "scheme": "https",
        "tls_config": {"ca_file": str(authority), "server_name": f"pruneguard.{shipped.namespace}.svc"},
        "static_configs": [{"targets": [f"{replica.host}:{replica.port}"]}],
    }
    intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config.write_text(json.dumps({"global": intervals, "rule_files": [str(rules)], "scrape_configs": [job]}))
    listen = f"127.0.0.1:{free_port()}"
    flags = f"--config.file={config}", f"--storage.tsdb.path={lab.sandbox.path('tsdb')}"
    shipped.cleanup.callback(lab.sandbox.start(["prometheus", f"--web.listen-address={listen}", *flags]).kill)

    def query(expression):
        try:
            answer = urllib3.request("GET", f"http://{listen}/api/v1/query", fields={"query": expression})
        except urllib3.exceptions.HTTPError:
            return []
        return answer.json()["data"]["result"] if answer.status == 200 else []

    return query
