"""Mutated reviews, release records and profiles neither break the real server nor draw a Secret out of it.

PRUNEGUARD_FUZZ_EXAMPLES sets how many there are in all.
"""

import base64
import json
import os
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import urllib3
import yaml
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import webhook.profiles
from lab import verdicts
from lab.api import address
from lab.guard import Guard
from lab.lab import unique
from lab.reviews import review_of
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import account, crd, deployment, hook, pod_spec, rule
from lab.scenarios.objects import live
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from tests.support.charts import hook_job, pack, release_json
from tests.support.mutations import damaged, mutated
from tests.support.releases import made_up_record

EXAMPLES = int(os.environ.get("PRUNEGUARD_FUZZ_EXAMPLES", "250"))
REVIEWS, RECORDS, PROFILES = EXAMPLES * 6 // 10, EXAMPLES * 3 // 10, EXAMPLES // 10
PROFILES_AT_ONCE = 50
PASSWORD = "hunter2-never-to-be-shown"
ENCODED = base64.b64encode(PASSWORD.encode()).decode()
STATUSES = ("pending-install", "pending-upgrade", "deployed", "uninstalling")
CAUSES = {"malformed", "unknown-kind", "timeout", "api-error", "not-ready", "uncounted"}

pytestmark = pytest.mark.timeout(300 + EXAMPLES // 10)


def examples(count):
    # The server keeps state, so a failure is not shrunk: that would have to replay it.
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def login(namespace, name="login"):
    obj = manifest("v1/Secret", name, namespace, data={"password": ENCODED})
    return marked(obj, "annotations", {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(obj)})


def chart(namespace):
    held = login(namespace) | {"stringData": {"again": PASSWORD}}
    return [
        held,
        *account("cleaner", namespace, rule("", "pods", "list")),
        deployment("shop", namespace, pod_spec("cleaner", mounts=[held])),
        hook(login(namespace, "hook-login"), "pre-delete,pre-upgrade", weight=5),
        hook_job("clean", "pre-delete", "cleaner", script="kubectl delete pods --all", namespace=namespace),
        hook_job("again", "pre-delete", namespace=namespace, policy="hook-succeeded"),
        hook_job("last", "post-delete,pre-upgrade", "cleaner", mounts=[held], namespace=namespace),
    ]


def record(namespace, status, data, name="shop"):
    obj = made_up_record(namespace, name, status, {}) | {"data": {"release": data}}
    obj["metadata"]["managedFields"] = [{"manager": "Helm", "operation": "Update"}]
    return obj


def release(namespace, name="shop"):
    return release_json(chart(namespace), name, namespace, running=["last"], config={"password": PASSWORD})


class Target:
    """A server with a namespace and profiles of its own, and valid reviews of what is in the cluster."""

    def __init__(self, lab, guard, pool, profiles):
        # The registered paths, so that the reviews also reach the code that has effects.
        self.paths = {route: guard.registered_path(route) for route in ("/delete", "/observe", "/hooks")}
        self.lab, self.guard, self.pool, self.profiles = lab, guard, pool, profiles
        self.namespace = lab.namespace("fuzz", "enforce")
        self.reviews = [*self._deletes(), *self._writes()]

    def _deletes(self):
        lab, namespace = self.lab, self.namespace
        cluster = WorkloadCluster(lab, namespace).create()
        needed = lab.api.patch(*address(cluster.certificates[0]), {"data": {"password": ENCODED}})
        verdicts.wait_for_verdict(lab, needed, "deny")
        installed = chart(namespace)[:5]
        objects = [needed, cluster.kubeconfig, cluster.cluster, cluster.infrastructure, *installed]
        objects += [gitops.deploy(lab, installed), manifest("v1/Namespace", namespace)]
        objects = [live(lab, obj) for obj in objects]
        objects.append(marked(needed, "annotations", {"pruneguard.io/allow-delete": "a test"}))
        for obj in objects:
            # It is most of an object, and nothing reads it in a delete. Without the version, the
            # server cannot take its own copy in place of the mutated one.
            metadata = {
                k: v for k, v in obj["metadata"].items() if k not in ("managedFields", "resourceVersion")
            }
            yield "/delete", review_of("DELETE", old=obj | {"metadata": metadata})

    def _writes(self):
        namespace, by_helm = self.namespace, {"options": {"fieldManager": "helm"}}
        data = pack(release(namespace))
        # With this record, the hook `last` is one that Helm is running.
        self.lab.api.create(record(namespace, "pending-upgrade", data))
        for obj in chart(namespace)[5:]:
            yield "/hooks", review_of("CREATE", new=obj, **by_helm)
            yield "/hooks", review_of("UPDATE", new=obj, old=obj)
        for status in STATUSES:
            yield "/hooks", self.saving(status, data)
        pod = {f"authentication.kubernetes.io/pod-{field}": ["shop"] for field in ("name", "uid")}
        operator = {"username": f"system:serviceaccount:{namespace}:cleaner", "extra": pod}
        for old in (login(namespace), deployment("shop", namespace, pod_spec())):
            new = old | {"metadata": old["metadata"] | {"finalizers": ["shop.example/hold"]}}
            yield "/observe", review_of("UPDATE", new=new, old=old, userInfo=operator)

    def saving(self, status, data):
        new = record(self.namespace, status, data)
        if status.startswith("pending-"):
            return review_of("CREATE", new=new)
        return review_of("UPDATE", new=new, old=record(self.namespace, "deployed", data))

    def send(self, route, body):
        """Returns what came of it, in a word."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        answer = self.pool.request("POST", self.paths[route], body=body, retries=False, timeout=30)
        assert answer.status in (200, 400), answer.data
        assert_no_secret(answer.data.decode() if answer.status == 400 else "")
        if answer.status == 400:
            return "not a review"
        response = answer.json()["response"]
        # A patch goes back into the Secret that it came from.
        said = json.dumps(response | {"patch": ""})
        assert_no_secret(said)
        assert "internal error" not in said, failures(self.guard)
        if not response["allowed"]:
            return "denied"
        return "patched" if "patch" in response else "warned" if "warnings" in response else "allowed"

    def assert_unharmed(self):
        guard = self.guard
        assert guard.running, guard.output()[-3000:]
        assert guard.get("/readyz").status == 200
        assert "Traceback" not in guard.output()
        assert failures(guard) == []
        values = defaultdict(set)
        for sample in guard.metrics():
            for label, value in sample.labels.items():
                values[label].add(value)
        assert values["cause"] <= CAUSES
        assert values["code"] <= {"400"}
        assert {label: found for label, found in values.items() if len(found) > 12} == {}
        events = self.lab.api.list("v1/Event", fields="source=pruneguard")
        for text in (guard.output(), guard.get("/metrics").data.decode(), json.dumps(events)):
            assert_no_secret(text)
        assert_no_secret(json.dumps(self.lab.api.list("ConfigMap", labels="pruneguard.io/record")))


def failures(guard):
    """The unexpected errors that it has caught, wherever they arose."""
    return [line for line in guard.logs() if "error" in line]


def assert_no_secret(text):
    assert PASSWORD[:12] not in text
    assert ENCODED[:16] not in text


@pytest.fixture(scope="module")
def target(lab, shared_guard):
    shared_guard.close()
    profiles = lab.sandbox.path("profiles")
    profiles.symlink_to(write_folder(lab, {}))
    with (
        Guard(lab, "--profiles", str(profiles), namespace=unique("pruneguard")) as guard,
        urllib3.HTTPSConnectionPool("127.0.0.1", guard.port, ca_cert_data=guard.ca()) as pool,
    ):
        target = Target(lab, guard, pool, profiles)
        yield target
    # Other tests' servers would read every release that is in flight.
    lab.api.request(
        "DELETE", f"/api/v1/namespaces/{target.namespace}/secrets", query={"labelSelector": "owner"}
    )


def write_folder(lab, files):
    folder = lab.sandbox.path("profiles")
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def test_the_reviews_that_get_mutated_reach_every_kind_of_answer(target):
    outcomes = {target.send(route, review) for route, review in target.reviews}

    assert outcomes == {"allowed", "warned", "denied", "patched"}
    assert target.guard.metric("pruneguard_unjudged_reviews_total", cause="malformed") == 0
    verdicts.wait_for_event(target.lab, manifest("v1/Secret", "prod-ca", target.namespace), "DeleteDenied")
    target.assert_unharmed()


def test_mutated_reviews_do_no_harm(target):
    outcomes = Counter()

    @examples(REVIEWS)
    @given(st.randoms(use_true_random=True), st.data())
    def send(dice, data):
        route, review = dice.choice(target.reviews)
        body = json.dumps(data.draw(mutated(review))).encode()
        if dice.random() < 0.05:
            body = data.draw(damaged(body))
        if dice.random() < 0.05:
            route = dice.choice(["/delete", "/observe", "/hooks"])
        outcomes[target.send(route, body)] += 1

    send()

    print(outcomes)
    assert outcomes.total() >= REVIEWS
    assert {"not a review", "allowed", "warned", "denied", "patched"} <= outcomes.keys()
    target.assert_unharmed()


def test_mutated_release_records_do_no_harm(target):
    lab, namespace, outcomes = target.lab, target.namespace, Counter()

    @examples(RECORDS)
    @given(st.randoms(use_true_random=True), st.data())
    def send(dice, data):
        name = f"shop-{outcomes.total()}"
        packed = data.draw(mutated_record(release(namespace, name), dice))
        outcomes[target.send("/hooks", target.saving(dice.choice(STATUSES), packed))] += 1
        if dice.random() < 0.1:
            # Only a stored record is read by the loops.
            stored = lab.api.create(
                made_up_record(namespace, name, "deployed", {}) | {"data": {"release": packed}}
            )
            lab.api.patch(*address(stored), {"metadata": {"labels": {"status": "uninstalling"}}})
            if dice.random() < 0.8:
                lab.api.delete(*address(stored))

    send()

    print(outcomes)
    assert outcomes.total() >= RECORDS
    assert "denied" not in outcomes
    assert outcomes["patched"]
    assert target.guard.metric("pruneguard_skipped_release_records_total")
    target.assert_unharmed()


@st.composite
def mutated_record(draw, valid, dice):
    """At any of its layers: an object, the YAML of that, the release's JSON, or the packing."""
    layer = dice.choice(["object", "object", "object", "yaml", "json", "packing"])
    if layer == "packing":
        return base64.b64encode(draw(damaged(base64.b64decode(pack(valid))))).decode()
    if layer == "json":
        return pack(draw(mutated(valid)))
    holder = dice.choice([valid, *valid["hooks"]])
    if layer == "yaml":
        holder["manifest"] = draw(damaged(holder["manifest"].encode())).decode(errors="replace")
    else:
        documents = draw(mutated(list(yaml.safe_load_all(holder["manifest"]))))
        holder["manifest"] = yaml.safe_dump_all(documents, explicit_start=True)
    return pack(valid)


def test_mutated_profiles_do_no_harm(target):
    lab, guard = target.lab, target.guard
    folder = Path(webhook.profiles.__file__).with_name("builtin")
    valid = [one for path in sorted(folder.glob("*.yaml")) for one in yaml.safe_load_all(path.read_text())]
    contents = []

    @examples(PROFILES)
    @given(st.randoms(use_true_random=True), st.data())
    def collect(dice, data):
        content = yaml.safe_dump(data.draw(mutated(dice.choice(valid), most=1))).encode()
        contents.append(data.draw(damaged(content)) if dice.random() < 0.2 else content)

    collect()
    # The newest kind is listed last, so a need of this one shows that all have been read again.
    definition = crd("Marker", f"{target.namespace}.example")
    lab.install_crds([definition])
    lab.api.create(manifest(f"{target.namespace}.example/v1/Marker", "marker", target.namespace))
    refused = 0
    for start in range(0, len(contents), PROFILES_AT_ONCE):
        needed = lab.api.create(manifest("v1/ConfigMap", f"marker-{start}", target.namespace))
        need = {"kind": f"Marker.{target.namespace}.example", "reason": "it marks this set of profiles"}
        need["provider"] = {"kind": "ConfigMap", "name": needed["metadata"]["name"]}
        files = {f"{start + n}.yaml": one for n, one in enumerate(contents[start : start + PROFILES_AT_ONCE])}
        files["marker.yaml"] = json.dumps({"version": 1, "name": "marker", "needs": [need]}).encode()
        # All at once, as the kubelet updates a mounted ConfigMap.
        link = lab.sandbox.path("link")
        link.symlink_to(write_folder(lab, files))
        link.replace(target.profiles)
        wait_for(lambda: not guard.running or verdicts.ask(lab, needed).denial, "the profiles to apply")  # noqa: B023
        target.assert_unharmed()
        refused += guard.metric("pruneguard_bad_profiles")
        for route, review in target.reviews:
            target.send(route, review)
    lab.api.delete(*address(definition))

    print(f"{refused:.0f} of {len(contents)} profiles were refused")
    assert 0 < refused < len(contents) == PROFILES
    target.assert_unharmed()
