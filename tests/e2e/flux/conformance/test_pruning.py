"""What kustomize-controller does when a commit removes an object, and when that delete is refused."""

import pytest

from lab.api import address
from lab.scenarios.objects import exists, live, secret
from lab.standins.kustomize import GROUP, entry_of
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from tests.e2e.flux.contents import config, tenant, uid, wait_for_event
from tests.support.referee import REFUSAL

pytestmark = [pytest.mark.twin, pytest.mark.usefixtures("no_guard")]


def put_back(lab, repo, *entries):
    lab.api.patch_status(
        *address(repo.root), {"inventory": {"entries": [*repo.inventory(repo.root), *entries]}}
    )


def test_flux_prunes_as_itself_backwards_and_before_it_stores_the_new_inventory(lab, repo, referee):
    objects = [referee.watched(obj) for obj in (*tenant(repo), config(repo), secret("key", repo.namespace))]
    first = repo.commit({"root": objects})
    entries, seen = repo.inventory(repo.root), []
    for obj in objects:
        referee.during_delete(obj, lambda obj=obj: seen.append((obj["kind"], repo.status(repo.root))))

    second = repo.commit({"root": []})

    assert [kind for kind, _ in seen] == ["Secret", "ConfigMap", "RoleBinding", "ServiceAccount"]
    meanwhile = seen[-1][1]
    assert meanwhile["inventory"]["entries"] == entries == [entry_of(obj) for obj in objects]
    assert (meanwhile["lastAppliedRevision"], meanwhile["lastAttemptedRevision"]) == (first, second)
    assert {c["type"]: c["status"] for c in meanwhile["conditions"]} == {
        "Reconciling": "True",
        "Ready": "Unknown",
    }
    [request] = referee.deletes(objects[0])
    assert request["userInfo"]["username"] == "system:serviceaccount:flux-system:kustomize-controller"
    options = {"apiVersion": "meta.k8s.io/v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
    assert request["options"] == options
    applied = request["oldObject"]["metadata"]
    assert (
        applied["labels"].items() >= {f"{GROUP}/name": "root", f"{GROUP}/namespace": repo.namespace}.items()
    )
    [writer] = referee.deletes(objects[1])[0]["oldObject"]["metadata"]["managedFields"]
    assert (writer["manager"], writer["operation"]) == ("kustomize-controller", "Apply")
    after = live(lab, repo.root)
    assert {one["manager"] for one in after["metadata"]["managedFields"]} == {
        "lab",
        "gotk-kustomize-controller",
    }
    assert (after["status"]["lastAppliedRevision"], after["status"]["observedGeneration"]) == (second, 1)
    event = wait_for_event(repo, repo.root, f"Secret/{repo.namespace}/key deleted")
    assert event["metadata"]["annotations"] == {f"{GROUP}/revision": second}


def test_forbidden_and_not_found_both_fail_the_prune_and_only_1_9_tries_again(lab, flux, repo, referee):
    held = {code: referee.watched(config(repo, f"told-{code}")) for code in (404, 403)}
    sibling = config(repo, "sibling")
    first = repo.commit({"root": [*held.values(), sibling]})
    for code, obj in held.items():
        referee.refuse(obj, code)

    repo.commit({"root": []})

    assert not exists(lab, sibling)
    assert repo.not_ready() == {"Kustomization/root": "PruneFailed"}
    assert repo.status(repo.root)["lastAppliedRevision"] == first
    kept = {"1.8": [], "1.9": [entry_of(obj) for obj in held.values()]}[flux.version]
    assert repo.inventory(repo.root) == kept
    event = wait_for_event(repo, repo.root, REFUSAL)
    assert (event["type"], event["reason"]) == ("Warning", "PruneFailed")
    assert event["message"] == repo.ready(repo.root)["message"]
    for code, obj in held.items():
        assert f"told-{code} delete failed" in event["message"]
        assert len(referee.deletes(obj)) == 1
        referee.allow(obj)

    repo.reconcile(repo.root)

    assert repo.not_ready() == {}
    assert [exists(lab, obj) for obj in held.values()] == [flux.version == "1.8"] * 2


def test_the_retry_interval_brings_the_next_try(lab, flux, referee):
    with flux.repository(retryInterval="200ms") as repo:
        held = referee.watched(config(repo))
        repo.commit({"root": [held]})
        referee.refuse(held)
        referee.during_delete(held, lambda: referee.allow(held))

        revision = repo.commit({"root": []}, wait=False)

        wait_for(lambda: repo.status(repo.root)["lastAppliedRevision"] == revision, "the second try")
        assert len(referee.deletes(held)) == {"1.8": 1, "1.9": 2}[flux.version]


def test_an_entry_that_is_put_back_is_pruned_on_request_unless_git_has_it_again(lab, repo):
    left, reverted, foreign = (config(repo, name) for name in ("left", "reverted", "foreign"))
    repo.commit({"root": [left, reverted]})
    lab.api.create(foreign)
    lab.api.patch_status(*address(repo.root), {"inventory": {"entries": []}})
    before = uid(lab, reverted)
    repo.commit({"root": []})
    assert exists(lab, left)

    put_back(lab, repo, entry_of(left), entry_of(foreign))
    repo.reconcile(repo.root)

    assert (exists(lab, left), exists(lab, foreign)) == (False, True)
    assert repo.inventory(repo.root) == []

    put_back(lab, repo, entry_of(reverted))
    repo.commit({"root": [reverted]})

    assert uid(lab, reverted) == before
    assert repo.not_ready() == {}


def test_an_entry_that_is_put_back_during_the_prune_is_overwritten(lab, repo, referee):
    going, other = referee.watched(config(repo)), config(repo, "other")
    repo.commit({"root": [going]})
    referee.during_delete(going, lambda: put_back(lab, repo, entry_of(other)))

    repo.commit({"root": []})

    assert len(referee.deletes(going)) == 1
    assert repo.inventory(repo.root) == []


def test_a_kind_whose_crd_has_gone_is_an_error_only_under_impersonation(lab, flux, repo):
    group = f"{repo.namespace}.example"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    names = {"kind": "Gadget", "plural": "gadgets"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    crd = manifest("apiextensions.k8s.io/v1/CustomResourceDefinition", f"gadgets.{group}", spec=spec)
    lab.install_crds([crd])
    own, borrowed = repo.kustomization("own"), repo.kustomization("borrowed", serviceAccountName="tenant")
    gadgets = {name: [manifest(f"{group}/v1/Gadget", name, repo.namespace)] for name in ("own", "borrowed")}
    repo.commit({"root": [*tenant(repo), own, borrowed], **gadgets})
    assert repo.not_ready() == {}
    lab.api.delete(*address(crd))
    wait_for(lambda: not lab.api.discovery.serves(f"{group}/v1/Gadget"), "the kind to go")

    repo.commit({"root": [*tenant(repo), own, borrowed], "own": [], "borrowed": []})

    assert repo.not_ready() == {"Kustomization/borrowed": "PruneFailed"}
    assert "no matches for" in repo.ready(borrowed)["message"]
    assert len(repo.inventory(borrowed)) == {"1.8": 0, "1.9": 1}[flux.version]


def test_force_deletes_during_the_apply_and_a_refusal_fails_the_whole_stage(lab, repo, referee):
    def frozen(value):
        obj = config(repo, immutable=True, data={"key": value})
        return marked(referee.watched(obj), "annotations", {f"{GROUP}/force": "enabled", "value": value})

    repo.commit({"root": [frozen("old")]})
    before, sibling = uid(lab, frozen("old")), config(repo, "a-sibling")
    referee.refuse(frozen("old"))

    repo.commit({"root": [frozen("new"), sibling]})

    assert repo.not_ready() == {"Kustomization/root": "ReconciliationFailed"}
    assert "immutable field detected, failed to delete object" in repo.ready(repo.root)["message"]
    assert live(lab, frozen("old"))["metadata"]["annotations"]["value"] == "old"
    assert not exists(lab, sibling)

    referee.allow(frozen("old"))
    repo.reconcile(repo.root)

    assert uid(lab, frozen("new")) != before
    assert repo.not_ready() == {}
