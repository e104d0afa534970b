"""The formats of `diff`, and its errors."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.repositories import Repo, claim, flux, obj, programs
from webhook.formatting.markdown import inline

NASTY = '@team <b>[x](y) `a` "]\x1b[2J'


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    """Its working tree removes a claim, and a ClusterRole with markup in its name."""
    repo = Repo(tmp_path_factory.mktemp("diff") / "repo")
    contents = [claim("data", "shop"), obj("HelmRelease", "db", "shop", "helm.toolkit.fluxcd.io/v2")]
    role = obj("ClusterRole", NASTY, None, "rbac.authorization.k8s.io/v1")
    repo.commit({})
    repo.commit({"cluster/my app.yaml": [role, flux("app")], "app/all.yaml": contents})
    repo.write({"cluster/my app.yaml": ""})
    return repo


def test_the_text_names_the_file_and_the_safe_way(repo):
    result = repo.run()

    assert result.exit_code == 1
    assert result.stdout.startswith("Merging deletes 4 objects and loses 1 for good; 1 delete could not be")
    assert "PersistentVolumeClaim shop/data  (lost)" in result.stdout
    assert "cluster/my app.yaml:6: error [loss]" in result.stdout
    assert "in an earlier commit" in result.stdout
    assert "\n    Confirm-Delete: PersistentVolumeClaim/shop/data\n" in result.stdout
    assert "\x1b" not in result.stdout


def test_the_markdown_has_a_tree_and_takes_no_name_for_markup(repo):
    text = repo.run("-o", "markdown").stdout

    prose, diagram = (
        re.sub(r"(?s)```mermaid.*?```", "", text),
        re.search(r"(?s)```mermaid\n(.*?)```", text)[1],
    )
    assert re.search(r'n\d+ --> n\d+\["PersistentVolumeClaim shop/data - lost"\]', diagram)
    assert not re.search(r"[@<`\x1b]", diagram)
    assert "`@team` `<b>[x](y)`" in prose
    assert "`Confirm-Delete: HelmRelease/shop/db`" in prose
    assert "HelmRelease shop/db is deleted, and may take claims with it" in prose


@pytest.mark.parametrize(
    "word", ["@a", "#1", "*a*", "_a_", "<a>", "www.a.io", "https://a", ":tada:", "a|b", "$x$"]
)
def test_a_word_that_github_would_act_on_becomes_code(word):
    assert inline(f"see {word}") == f"see `{word}`"


def test_the_markdown_of_a_large_change_fits_a_comment(tmp_path):
    repo = Repo(tmp_path / "repo")
    template = {"replicas": 100, "volumeClaimTemplates": [{"metadata": {"name": "d" * 100}}]}
    sets = [obj("StatefulSet", "db", f"n{number}", "apps/v1", spec=template) for number in range(8)]
    repo.commit({"cluster/a.yaml": [*sets, *(obj("Namespace", f"n{number}") for number in range(8))]})
    repo.write({"cluster/a.yaml": ""})

    text = repo.run("-o", "markdown").stdout

    assert "loses 800 for good" in text
    assert "more, which `-o json` lists" in text
    assert len(text.encode()) < 65_000
    assert (text.count("```"), text.count("<details>")) == (2, text.count("</details>"))


def test_the_sarif_points_at_the_cause(repo):
    [run] = json.loads(repo.run("-o", "sarif").stdout)["runs"]

    loss, unchecked = run["results"]
    where = loss["locations"][0]["physicalLocation"]
    assert (where["artifactLocation"]["uri"], where["region"]["startLine"]) == ("cluster/my%20app.yaml", 6)
    assert [
        (one["level"], run["tool"]["driver"]["rules"][one["ruleIndex"]]["id"]) for one in (loss, unchecked)
    ] == [
        ("error", "loss"),
        ("error", "unchecked"),
    ]


def assert_one_line(result, cause):
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.fullmatch(f"pruneguard: .*{cause}.*\n", result.stderr)


def test_bad_arguments_get_one_line_that_names_the_cause(repo):
    assert_one_line(repo.run(base="mian"), "unknown revision 'mian'")
    assert_one_line(repo.run(entry="clutser"), "the entry clutser is not a folder")
    assert_one_line(repo.run("--source", "fleet"), "--source: 'fleet' is not NAMESPACE/NAME")
    assert_one_line(repo.run("--confirm", "data"), "--confirm: 'data' is not KIND/NAMESPACE/NAME")
    assert_one_line(repo.run("--profiles", repo.root / "none"), "none")
    assert_one_line(repo.run("--live", "--kubeconfig", repo.root / "absent"), "absent")


def test_a_shallow_clone_a_missing_program_and_a_broken_build_get_one_line_each(repo, tmp_path):
    clone = Repo(tmp_path / "clone")
    clone.git("pull", "--depth=1", repo.root.as_uri(), "main")
    (tmp_path / "git").symlink_to(shutil.which("git"))

    assert_one_line(clone.run(base="HEAD~"), "shallow clone .* `fetch-depth: 0`")
    assert_one_line(clone.run(env={"PATH": str(tmp_path)}), "kustomize is not on the PATH")
    clone.write({"app/kustomization.yaml": "resources: [gone.yaml]"})
    assert_one_line(clone.run(), "Kustomization flux-system/app does not build .*gone.yaml")


def test_a_change_that_removes_nothing_loads_no_profile(repo):
    command = [sys.executable, "-X", "importtime", "-c", "from webhook.cli.main import main; main()"]
    arguments = ["diff", repo.root / "cluster", "--base", "HEAD~", "--head", "HEAD"]

    done = subprocess.run([*command, *arguments], env=os.environ | programs(), capture_output=True, text=True)

    assert (done.returncode, done.stdout.split(",")[0]) == (0, "No delete was found in this change")
    assert "webhook.profiles.schema" not in done.stderr
