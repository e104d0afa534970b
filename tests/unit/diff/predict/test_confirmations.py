"""One pull request can accept a loss or an unchecked delete."""

import re

import pytest

from tests.support.repositories import claim, errors, flux, obj, release

LOSS, UNCHECKED = "loss PersistentVolumeClaim/data", "unchecked HelmRelease/db"
GUARDED = {"pruneguard.io/mode": "enforce", "pruneguard.io/protect": "true"}
LINE = "Confirm-Delete: PersistentVolumeClaim/shop/data"


def remove_app(repo, labels=None, marks=None, message="Add the app"):
    """The branch `base` has an app, and HEAD has removed it."""
    files = {
        "cluster/shop.yaml": obj("Namespace", "shop", metadata={"labels": labels or {}}),
        "cluster/app.yaml": flux("app")
        | {"metadata": flux("app")["metadata"] | {"annotations": marks or {}}},
        "app/all.yaml": [claim("data", "shop"), release("db")],
    }
    repo.commit(files, message)
    repo.git("branch", "base")
    repo.commit({"cluster/app.yaml": None})


def test_the_printed_lines_make_the_same_change_pass_from_any_of_its_commits(repo):
    remove_app(repo)
    first = repo.run(base="base")

    lines = re.findall(r"Confirm-Delete: .*", first.stdout)
    repo.commit({}, "\n".join(["Retire the app\n", *lines, "Signed-off-by: A <a@example.com>"]))
    repo.commit({"README": "gone"})
    found = repo.report(base="base")

    assert (first.exit_code, found["exit"], found["unusedConfirmations"]) == (1, 0, [])
    assert [(one["rule"], one["level"]) for one in found["findings"]] == [
        ("loss", "warning"),
        ("unchecked", "warning"),
    ]
    assert found["loses"][0]["confirmation"].startswith("Confirm-Delete in commit ")


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ("PersistentVolumeClaim/shop/data", [UNCHECKED]),
        ("pvc/shop/data", [UNCHECKED]),
        ("helmrelease.helm.toolkit.fluxcd.io/shop/db", [LOSS]),
        ("Kustomization/flux-system/app", []),
        ("Kustomization/flux-system/flux-system", [LOSS, UNCHECKED]),
        ("Namespace/shop", [LOSS, UNCHECKED]),
        ("PersistentVolumeClaim/other/data", [LOSS, UNCHECKED]),
    ],
)
def test_a_confirmation_covers_a_deleted_object_and_what_it_takes_and_nothing_else(repo, target, left):
    remove_app(repo)

    found = repo.report("--confirm", target, base="base")

    assert errors(found) == left
    assert len(found["unusedConfirmations"]) == (len(left) == 2)


@pytest.mark.parametrize("target", ["Namespace/shop", "ns//shop"])
def test_a_confirmed_namespace_covers_a_claim_that_is_pruned_too(repo, target):
    files = {"cluster/all.yaml": [obj("Namespace", "shop"), claim("data", "shop")]}

    assert errors(repo.diff(files, {"cluster/all.yaml": ""}, "--confirm", target)) == []


MESSAGES = {
    "with CRLF": (f"Retire\r\n\r\n{LINE}\r\n", ""),
    "in lower case, with spaces": (f"Retire\n\n{LINE.lower().replace(': ', ':  ')}  \n\n", ""),
    "with bare CRs": (f"Retire\r\r{LINE}\r", "is no trailer"),
    "as the subject": (LINE, "is no trailer"),
    "above the last paragraph": (f"Retire\n\n{LINE}\n\nIt is not used.", "is no trailer"),
    "quoted": (f"Retire\n\n> {LINE}", "is no trailer"),
    "followed by words": (f"Retire\n\n{LINE} as agreed", "is not KIND/NAMESPACE/NAME"),
}


@pytest.mark.parametrize(("message", "problem"), MESSAGES.values(), ids=MESSAGES)
def test_a_trailer_counts_as_git_reads_it_and_a_near_miss_is_named(repo, message, problem):
    remove_app(repo)
    repo.commit({}, message)

    found = repo.report(base="base")

    assert (LOSS in errors(found)) == bool(problem)
    assert [problem in one for one in found["unusedConfirmations"]] == [True] * bool(problem)


def test_a_trailer_that_the_base_has_counts_for_nothing(repo):
    remove_app(repo, message=f"Add the app\n\n{LINE}")

    assert errors(repo.report(base="base")) == [LOSS, UNCHECKED]


@pytest.mark.parametrize(
    ("labels", "marks", "asks"),
    [
        pytest.param(GUARDED, {}, True, id="protected"),
        pytest.param(GUARDED | {"pruneguard.io/mode": "audit"}, {}, False, id="only audited"),
        pytest.param({"pruneguard.io/mode": "enforce"}, {}, False, id="not protected"),
        pytest.param(GUARDED, {"pruneguard.io/confirm-delete": "retired"}, False, id="annotated in the base"),
    ],
)
def test_the_report_says_whether_the_cluster_will_still_ask(repo, labels, marks, asks):
    remove_app(repo, labels, marks)

    found = repo.report(*([] if marks else ["--confirm", "Kustomization/flux-system/app"]), base="base")

    assert errors(found) == []
    assert [one["command"] for one in found["findings"]] == [
        f"pruneguard confirm {target} -n shop" if asks else None
        for target in ("persistentvolumeclaim/data", "helmrelease.helm.toolkit.fluxcd.io/db")
    ]
    loss, unchecked = (one["advice"][0] for one in found["findings"])
    assert ("will still ask" if asks else "will not ask") in loss
    assert ("will still ask" if asks else "may still ask") in unchecked


@pytest.mark.parametrize("remote", [{}, {"kubeConfig": {"secretRef": {"name": "edge"}}}], ids=["here", "far"])
def test_a_release_is_protected_as_the_namespace_that_it_installs_in(repo, remote):
    files = {
        "cluster/shop.yaml": obj("Namespace", "shop", metadata={"labels": GUARDED}),
        "cluster/db.yaml": release("db", "flux-system", targetNamespace="shop", **remote),
    }

    (finding,) = repo.diff(files, {"cluster/db.yaml": None})["findings"]

    assert bool(finding["command"]) == (not remote)


def test_a_confirmation_never_covers_two_kinds_of_one_name(repo):
    groups = ("cluster.x-k8s.io", "postgresql.cnpg.io")
    repo.commit({"cluster/a.yaml": [obj("Cluster", "db", "shop", f"{group}/v1") for group in groups]})
    repo.write({"cluster/a.yaml": ""})

    printed = re.findall(r"Confirm-Delete: (.*)", repo.run().stdout)
    ambiguous = repo.report("--confirm", "Cluster/shop/db")

    assert printed == [f"Cluster.{group}/shop/db" for group in groups]
    assert errors(repo.report("--confirm", printed[0])) == ["loss Cluster/db"]
    assert errors(ambiguous) == ["loss Cluster/db"] * 2
    assert "add the API group" in ambiguous["unusedConfirmations"][0]
