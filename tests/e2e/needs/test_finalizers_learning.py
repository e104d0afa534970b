"""pruneguard learns who removes a finalizer from who adds it, and from nothing less."""

import json
from functools import partial

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import made_up, records
from lab.scenarios.helm.chartparts import account, deployment, manifest, pod_spec, rule
from lab.scenarios.helm.release import names
from lab.scenarios.objects import live
from lab.scenarios.operators import any_operator
from lab.scenarios.operators.guarded_operator import guarded
from lab.wait import wait_for


@pytest.fixture(scope="module")
def release(lab, shared_guard):
    """An operator, beside a tool that may write its resources and a bystander that may not.

    Each test adds finalizers of a domain of its own, to a resource of its own.
    """
    if not shared_guard.running:
        shared_guard.start()
    with any_operator.set_up(lab, 4, "enforce", resources="beside", count=1) as release:
        home, spec = release.namespace, release.definition["spec"]
        rights = rule(spec["group"], spec["names"]["plural"], "*")
        others = [*account("tool", home, rights), *account("bystander", home)]
        others += [deployment(name, home, pod_spec(name)) for name in ("tool", "bystander")]
        release.upgrade(release.manifests + others)
        release.wait_until_available()
        yield guarded(release)


def pod_of(lab, release, name):
    [pod] = lab.api.list("Pod", release.namespace, labels=f"app={name}")
    return pod


def token_of(lab, release, name):
    return lab.token(release.namespace, name, pod_of(lab, release, name))


def observed_in(lab, release, domain):
    observed = records.observed(lab, release.kind)
    return {finalizer: names for finalizer, names in observed.items() if finalizer.startswith(f"{domain}/")}


def add(api, obj, finalizer, *, agent="manager", spec=None):
    """As most clients do, it names no field manager."""
    kind, name, namespace = address(obj)
    change = [{"op": "add", "path": "/metadata/finalizers/-", "value": finalizer}]
    change += [{"op": "add", "path": f"/spec/{key}", "value": value} for key, value in (spec or {}).items()]
    headers = {"Content-Type": "application/json-patch+json", "User-Agent": f"{agent}/v1"}
    api.request("PATCH", api.discovery.resolve(kind).path(namespace, name), change, headers=headers)


def test_only_a_workload_that_adds_a_finalizer_for_itself_teaches(lab, guard, release):
    resource = release.add_resource()
    token = token_of(lab, release, "tool")
    tool = lab.api.with_token(token)

    def authored(finalizer, name=resource["metadata"]["name"], **fields):
        obj = manifest(resource["apiVersion"], resource["kind"], name, release.namespace, **fields)
        obj["metadata"]["finalizers"] = [f"example.com/{finalizer}"]
        return obj

    add(lab.api, resource, "example.com/by-a-person")
    add(lab.api.with_token(lab.token(release.namespace, "tool")), resource, "example.com/outside-a-pod")
    release.extras.append(tool.create(authored("created", unique("copy"))))
    tool.apply(authored("applied", spec={"size": 1}), manager="restorer")
    tool.apply(authored("applied-again", spec={"size": 1}), manager="restorer")
    pipeline = ("--kubeconfig", lab.kubeconfig_for(token), "apply", "--field-manager=pipeline", "-f-")
    lab.kubectl(*pipeline, input=json.dumps(authored("kubectl", spec={"size": 1})))
    add(tool, resource, "example.com/restored", agent="velero-server")
    add(tool, resource, "example.com/with-an-edit", spec={"size": 2})
    # A typed client's update writes out the fields that were unset.
    add(tool, resource, "example.com/its-own", spec={"limits": {}, "paused": False})

    wait_for(lambda: "example.com/its-own" in records.observed(lab, release.kind), "the last to be observed")
    assert observed_in(lab, release, "example.com") == {"example.com/its-own": ["tool"]}
    operator = release.part("Deployment")["metadata"]["name"]
    assert records.observed(lab, release.kind)[release.finalizer] == [operator]


def test_ordinary_updates_do_not_reach_the_webhook(lab, guard, release):
    resource = release.add_resource()
    tool = lab.api.with_token(token_of(lab, release, "tool"))
    observed = partial(guard.metric, "pruneguard_reviews_total", webhook="observe")
    before = observed()

    for size in range(10):
        tool.patch(*address(resource), {"spec": {"size": size}, "metadata": {"labels": {"size": str(size)}}})
    assert observed() == before

    # One patch is reviewed twice if the API server first tries it on a stale copy.
    add(tool, resource, "counted.example/its-own")
    after = observed()
    tool.patch(*address(resource), {"metadata": {"finalizers": [release.finalizer]}})
    assert observed() == after > before


def test_even_the_api_servers_review_teaches_nothing_that_the_api_does_not_confirm(lab, guard, release):
    resource = release.add_resource()
    tool, bystander = (pod_of(lab, release, name) for name in ("tool", "bystander"))
    claims = {
        "claimed.example/not-on-the-object": made_up.pod_user(tool),
        "claimed.example/no-right-to-update": made_up.pod_user(bystander),
        "claimed.example/not-that-pods-account": made_up.pod_user(bystander, "tool"),
        "claimed.example/no-such-pod": made_up.pod_user(tool | {"metadata": tool["metadata"] | {"uid": "1"}}),
    }
    old = live(lab, resource)
    for finalizer in list(claims)[1:]:
        add(lab.api, resource, finalizer)

    for finalizer, user in claims.items():
        new = old | {"metadata": old["metadata"] | {"finalizers": [release.finalizer, finalizer]}}
        assert made_up.review(guard, guard.registered_path("/observe"), user, old, new)["allowed"]

    def unconfirmed():
        return {line["finalizer"] for line in guard.logs() if line["event"] == "observation-unconfirmed"}

    wait_for(lambda: unconfirmed() >= claims.keys(), "each claim to be checked")
    assert observed_in(lab, release, "claimed.example") == {}


def test_a_new_server_denies_for_what_was_observed_and_for_what_is_older(lab, guard, release):
    guard.close()
    with any_operator.set_up(lab, 4, "enforce", resources="elsewhere", count=1) as older:
        guard.start()

        answers = [verdicts.ask(lab, manifest("v1", "Namespace", one.namespace)) for one in (release, older)]

        assert [answer.verdict for answer in answers] == ["deny", "deny"]
        assert records.observed(lab, older.kind) == {}
        assert older.resources()[0]["metadata"]["name"] in answers[1].text
        assert {record["version"] for record in records.stored(lab, "observation")} == {1}
        verdicts.wait_for_verdict(lab, older.part("Deployment"), "warn")
        assert older.uninstall(check=False).returncode == 1
        assert names(older.remaining()) == names(older.controller)
