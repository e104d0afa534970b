import pytest

from lab.scenarios.helm.chartparts import account, hook, job, manifest, pod_spec, rule
from tests.support.linting import file_of, report_on
from webhook.lint.releases import releases_in


def settings(file, name="settings", value="1"):
    return file_of(manifest("v1", "ConfigMap", name, data={"a": value}), name=file)


def cleanup(events, namespace=None):
    return hook(job("cleanup", namespace, pod_spec("cleanup")), events, policy=None)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        pytest.param([settings("a", "x"), [settings("b", "y")]], ["ab"], id="files that agree are one"),
        pytest.param([settings("a"), settings("b")], ["ab"], id="an exact copy is no disagreement"),
        pytest.param([settings("a"), settings("b", value="2")], ["a", "b"], id="two versions are two"),
        pytest.param(
            [[settings("a"), settings("b", "x")], [settings("c", value="2"), settings("d", "x")]],
            ["ab", "cd"],
            id="two environments split by folder",
        ),
        pytest.param(
            [file_of(cleanup("pre-install"), name="a"), file_of(cleanup("pre-delete"), name="b")],
            ["ab"],
            id="a hook may be defined for each event",
        ),
        pytest.param([file_of(name="a"), []], [], id="no objects make no release"),
    ],
)
def test_which_files_make_a_release(tree, expected):
    assert ["".join(file.name for file in release.files) for release in releases_in(tree)] == expected


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        pytest.param(
            [cleanup("test", "shop"), *account("cleanup", None)], "shop", id="from a reference to it"
        ),
        pytest.param([cleanup("test"), *account("cleanup", "shop")], "shop", id="from its own reference"),
        pytest.param(
            [
                cleanup("test"),
                *account("cleanup", None),
                *account("x", "kube-system", rule("", "pods", "get")),
            ],
            "default",
            id="a namespace that is only mentioned does not count",
        ),
    ],
)
def test_the_namespace_is_inferred(bodies, expected):
    report = report_on(file_of(*bodies), namespace="")
    assert report.namespace == expected
    assert [placed.rule for placed in report.findings] == ["hook-no-ttl"]


def test_a_finding_is_on_the_definition_for_its_event():
    early = hook(manifest("v1", "ServiceAccount", "cleanup"), "pre-install", weight=-1)
    file = file_of(early, cleanup("pre-upgrade"), hook(cleanup("pre-install"), "pre-install", weight=-2))
    [late] = [placed for placed in report_on(file).findings if placed.rule == "hook-order"]
    assert late.location.line == file.manifests[2].line_of(late.field)
