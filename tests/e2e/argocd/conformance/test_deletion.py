"""How Argo CD deletes an Application's objects, and a set its Applications: the real one and the stand-in."""

import pytest

from lab.api import address
from lab.argocd.objects import FINALIZER, SYNC_OPTIONS, WAVE, annotation
from lab.argocd.progress import errors
from lab.scenarios.helm.chartparts import annotated, job, pod_spec
from lab.scenarios.objects import annotate, exists, live, wait_until_gone, wait_until_present
from lab.standins.metadata import is_deleting
from lab.wait import wait_for
from tests.e2e.flux.contents import config, lingering
from tests.support.referee import REFUSAL

pytestmark = pytest.mark.twin


def test_a_cascade_goes_by_falling_waves_and_leaves_what_is_kept(lab, repo):
    early, late = config(repo, "early"), lingering(annotated(config(repo, "late"), {WAVE: "1"}))
    unpruned = annotated(config(repo, "unpruned"), {SYNC_OPTIONS: "Prune=false"})
    marks = {"option": {SYNC_OPTIONS: "Delete=false"}, "policy": {"helm.sh/resource-policy": "keep"}}
    kept = [annotated(config(repo, name), mark) for name, mark in marks.items()]
    app = repo.application("app")
    tree = {"app": [early, late, unpruned, *kept]}
    repo.commit(tree | {"root": [app]})

    repo.commit(tree | {"root": []})

    wait_for(lambda: is_deleting(live(lab, late)), "the last wave to be deleted")
    assert not is_deleting(live(lab, early))
    lab.api.patch(*address(late), {"metadata": {"finalizers": None}})
    wait_until_gone(lab, app, early, unpruned)
    assert all(exists(lab, obj) for obj in kept)


def test_without_the_finalizer_an_application_leaves_its_objects(lab, repo):
    app = repo.application("app", finalizer=None)
    repo.commit({"root": [app], "app": [config(repo)]})

    repo.commit({"root": [], "app": [config(repo)]})

    wait_until_gone(lab, app)
    assert not is_deleting(live(lab, config(repo)))


@pytest.mark.parametrize(("suffix", "policy"), [("", "Foreground"), ("/background", "Background")])
def test_a_refused_delete_is_reported_and_sent_again_on_a_refresh(lab, repo, referee, suffix, policy):
    held, app = referee.watched(config(repo)), repo.application("app", finalizer=FINALIZER + suffix)
    repo.commit({"root": [app], "app": [held]})
    referee.refuse(held)

    repo.commit({"root": [], "app": [held]})

    assert REFUSAL in wait_for(lambda: errors(live(lab, app)), "a DeletionError")[0]
    assert referee.deletes(held)[0]["options"]["propagationPolicy"] == policy
    referee.allow(held)
    repo.refresh(app)
    wait_until_gone(lab, held, app)


def test_a_renamed_child_is_created_while_the_old_one_is_still_being_deleted(lab, repo):
    data, old, new = lingering(config(repo)), repo.application("old", "app"), repo.application("new", "app")
    repo.commit({"root": [old], "app": [data]})

    repo.commit({"root": [new], "app": [data]}, wait=False)

    repo.wait_for_sync(repo.root, "Succeeded")
    assert exists(lab, new)
    assert is_deleting(lab.api.get(*address(old)) or live(lab, data))


def test_a_post_delete_hook_is_created_after_the_cascade_with_no_field_manager(lab, repo):
    hook = annotated(
        job("hook", repo.namespace, pod_spec("default", script="true")), {"helm.sh/hook": "post-delete"}
    )
    app = repo.application("app")
    lab.api.create(app)
    repo.commit({"app": [config(repo), hook]})
    wait_for(lambda: len(live(lab, app)["metadata"]["finalizers"]) == 3, "the hook's finalizers")
    repo.wait_until_ready()
    assert not exists(lab, hook)

    lab.api.delete(*address(app))

    wait_until_gone(lab, app, config(repo))
    managers = {one["manager"] for one in live(lab, hook)["metadata"]["managedFields"]}
    assert "argocd-application-controller" in managers


def test_a_set_owns_overwrites_and_deletes_the_applications_of_its_list(lab, repo, referee):
    def tree(*names):
        generator = {"list": {"elements": [{"name": name} for name in names]}}
        owner = repo.application_set("set", generator, referee.watched(repo.application("{{name}}")))
        return {"root": [owner]} | {name: [config(repo, name)] for name in ("one", "two")}

    one, two = repo.application("one"), repo.application("two")
    repo.commit(tree("one"))
    assert [owner["kind"] for owner in live(lab, one)["metadata"]["ownerReferences"]] == ["ApplicationSet"]
    annotate(lab, one, "lab.example/note", "by hand")
    wait_for(lambda: not annotation(live(lab, one), "lab.example/note"), "the set to remove the annotation")
    referee.refuse(one)

    repo.commit(tree("two"), wait=False)

    wait_until_present(lab, two, config(repo, "two"))
    wait_for(lambda: len(referee.deletes(one)) > 1, "the set to try again")
    assert referee.deletes(one)[0]["userInfo"]["username"].endswith(":argocd-applicationset-controller")
    referee.allow(one)
    wait_until_gone(lab, one, config(repo, "one"))


@pytest.mark.parametrize("preserves", [False, True])
def test_a_set_follows_the_folders_in_git(lab, repo, preserves):
    template = repo.application("{{path.basename}}", "{{path}}", finalizer=None)
    policy = {"preserveResourcesOnDeletion": preserves}
    owner = repo.application_set("set", repo.directories("apps/*"), template, syncPolicy=policy)
    tree = {"root": [owner], "apps/one": [config(repo, "one")]}
    repo.commit(tree | {"apps/two": [config(repo, "two")]})
    assert exists(lab, config(repo, "two"))

    repo.commit(tree)

    wait_until_gone(lab, repo.application("two"))
    assert (exists(lab, config(repo, "one")), exists(lab, config(repo, "two"))) == (True, preserves)
    assert [one["name"] for one in repo.status(owner)["resources"]] == [f"{repo.namespace}-one"]
