"""The GitHub Action and the GitLab job for `pruneguard diff`. Their scripts run with a stand-in `gh`."""

import os
import shutil
import subprocess

import pytest
import yaml

from lab.binaries import binary
from lab.guard import EXECUTABLE
from tests.support.paths import ROOT
from tests.support.repositories import Repo, claim, programs

CI = ROOT / "deploy" / "ci"
# Lists the comment 7 once one has been posted, and logs the method and path of each write.
GH = """#!/bin/sh
case $2 in
  --paginate) [ ! -f "$RUNNER_TEMP/writes" ] || echo 7 ;;
  *) echo "$4 $5" >>"$RUNNER_TEMP/writes"; cp "${7#body=@}" "$RUNNER_TEMP/comment" ;;
esac
"""


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"my cluster/all.yaml": claim("data", "shop")})
    repo.commit({"my cluster/all.yaml": ""})
    return repo


def run(repo, script, **variables):
    folders = (str(repo.root.parent), str(EXECUTABLE.parent), programs()["PATH"])
    environment = programs() | {"PATH": os.pathsep.join(folders), "TMPDIR": str(repo.root.parent)} | variables
    return subprocess.run(
        ["bash", "-ec", script], cwd=repo.root, env=environment, capture_output=True, text=True
    )


def test_the_action_keeps_one_comment_and_fails_with_the_command(repo, tmp_path):
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    step = yaml.safe_load((CI / "github/action.yaml").read_text())["runs"]["steps"][-1]
    inputs = dict.fromkeys(step["env"], "") | {"ENTRY": "my cluster", "COMMENT": "true", "PULL_REQUEST": "3"}
    runner = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": CI / "github", "GITHUB_REPOSITORY": "o/r"}
    runner |= {"GITHUB_STEP_SUMMARY": tmp_path / "summary", "GITHUB_OUTPUT": tmp_path / "output"}

    def push(**more):
        done = run(repo, step["run"], **inputs | runner | more)
        return done.returncode, (tmp_path / "comment").read_text()

    lost = push(BASE="HEAD~", ARGUMENTS="--head\nHEAD\n", SARIF="found.sarif")
    broken = push(BASE="origin/main")

    assert lost[0] == 1 and "loses 1 for good" in lost[1]
    assert broken[0] == 2 and "could not tell" in broken[1]
    assert (
        tmp_path / "writes"
    ).read_text() == "POST repos/o/r/issues/3/comments\nPATCH repos/o/r/issues/comments/7\n"
    assert (tmp_path / "output").read_text() == "status=1\nstatus=2\n"
    assert '"ruleId": "loss"' in (repo.root / "found.sarif").read_text()


def test_the_example_workflow_fits_the_action(repo):
    shutil.copytree(CI / "github", repo.root / "action")
    example = (
        (CI / "github/workflow.yaml")
        .read_text()
        .replace("OWNER/pruneguard/deploy/ci/github@main", "./action")
    )
    repo.write({".github/workflows/example.yaml": example})

    done = subprocess.run([binary("actionlint")], cwd=repo.root, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gitlab_job_fails_and_leaves_the_report(repo):
    job = yaml.safe_load((CI / "gitlab-ci.yaml").read_text())["pruneguard"]

    done = run(repo, "\n".join(job["script"]), ENTRY="my cluster", CI_MERGE_REQUEST_DIFF_BASE_SHA="HEAD~")

    assert done.returncode == 1, done.stderr
    assert "loses 1 for good" in (repo.root / job["artifacts"]["paths"][0]).read_text()
