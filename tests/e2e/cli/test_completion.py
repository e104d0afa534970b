"""Completion, through the script that `pruneguard completion bash` prints, in a real bash."""

import shlex

import pytest

from lab.guard import EXECUTABLE
from lab.scenarios.objects import secret
from lab.standins.metadata import manifest, marked
from tests.support.cli import invoke


@pytest.fixture(scope="module")
def namespace(lab):
    name = lab.namespace("completed")
    for role in ("reader", "re$(reboot)"):
        lab.api.create(manifest("rbac.authorization.k8s.io/v1/Role", role, name))
    lab.api.create(marked(secret("record", name), "labels", {"owner": "helm", "name": "shop"}))
    return name


@pytest.fixture(scope="module")
def completion():
    return invoke("completion", "bash").stdout


def offered(lab, completion, line):
    words = [str(EXECUTABLE), *line.split(" ")]
    script = f"""
        {completion}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _pruneguard_completion {EXECUTABLE}
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    result = lab.run("bash", "-c", script)
    assert result.stderr == ""
    return result.stdout.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        pytest.param("tear", ["teardown"], id="a command"),
        pytest.param("plan kustomi", ["kustomization"], id="a kind"),
        pytest.param("plan -n {} role/re", ["role/reader"], id="a name, unless it would need quotes"),
        pytest.param("why -n {} release s", ["shop"], id="a release, as a word of its own"),
        pytest.param("status -n {}", ["{}"], id="a namespace"),
        pytest.param("plan --kubeconfig /nowhere ns/", [], id="nothing without a cluster"),
    ],
)
def test_it_offers(lab, completion, namespace, line, expected):
    assert offered(lab, completion, line.format(namespace)) == [word.format(namespace) for word in expected]
