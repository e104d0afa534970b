"""The GitHub Action and the GitLab job for `pruneguard diff`.

Every shell step runs as written, with the real pip, mamba, gh and curl. The runners and the forges' APIs are
stand-ins.
"""

import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lab.binaries import binary
from lab.charts import ChartServer
from tests.support.applications import app
from tests.support.forge import BOT, TOKEN, Forge
from tests.support.paths import ROOT
from tests.support.repositories import Repo, claim, flux, obj, programs
from tests.support.wheels import pip_settings

CI = ROOT / "deploy" / "ci"
ACTION = yaml.safe_load((CI / "github/action.yaml").read_text())
ENTRIES = "my cluster\nhub\n"
TRAILER = "Confirm-Delete: PersistentVolumeClaim/shop/data"


@pytest.fixture
def charts():
    with ChartServer() as server:
        server.publish("db", "1.0.0", {"templates/a.yaml": yaml.safe_dump(obj("Service", "from-chart"))})
        yield server


@pytest.fixture
def repo(tmp_path, charts):
    """The checkout of a branch that removes an app from each of two clusters.

    One is a published chart. To the other, the main branch has since added a claim.
    """
    origin, repo = Repo(tmp_path / "origin"), Repo(tmp_path / "repo")
    files = {"my cluster/all.yaml": flux("app"), "app/a.yaml": obj("Service", "web", "shop")}
    origin.commit(
        files
        | {
            "hub/all.yaml": app(
                "db", source={"repoURL": charts.url, "chart": "db", "targetRevision": "1.0.0"}
            )
        }
    )
    repo.git("remote", "add", "origin", origin.root)
    repo.git("pull", "origin", "main")
    repo.commit({"my cluster/all.yaml": "", "hub/all.yaml": ""})
    origin.commit({"app/b.yaml": claim("data", "shop")})
    return repo


@pytest.fixture
def forge():
    with Forge() as forge:
        yield forge


def run(repo, script, *folders, **variables):
    """Run a script as both runners do, where no pruneguard is installed."""
    path = os.pathsep.join([*map(str, folders), os.defpath])
    own = {"PATH": path, "TMPDIR": str(repo.root.parent), "NO_PROXY": "127.0.0.1"}
    environment = os.environ | programs() | own | {name: str(value) for name, value in variables.items()}
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.run(command, cwd=repo.root, env=environment, capture_output=True, text=True)


def test_the_action_installs_keeps_its_own_comment_and_fails_with_the_command(
    repo, forge, tmp_path, pytestconfig
):
    summary, output = tmp_path / "summary", tmp_path / "output"
    runner = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": CI / "github", "GITHUB_REPOSITORY": "o/r"}
    runner |= {"GITHUB_STEP_SUMMARY": summary, "GITHUB_OUTPUT": output}
    runner |= {"GITHUB_API_URL": forge.url, "GITHUB_GRAPHQL_URL": f"{forge.url}/graphql"}
    runner |= {"GH_CONFIG_DIR": tmp_path / "gh", "GH_NO_UPDATE_NOTIFIER": 1, "GH_TELEMETRY": 0}
    runner |= pip_settings(pytestconfig)
    context = {"github.base_ref": "main", "github.token": TOKEN, "github.event.pull_request.number": "3"}
    context["runner.temp"] = str(tmp_path)
    context["steps.python.outputs.python-path"] = sys.executable
    install, predict = (step for step in ACTION["runs"]["steps"] if "run" in step)

    def filled(text, values):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values[found[1]], text)

    def step(step, **given):
        inputs = {name: each.get("default", ENTRIES) for name, each in ACTION["inputs"].items()} | given
        values = context | {f"inputs.{name}": filled(value, context) for name, value in inputs.items()}
        variables = {name: filled(value, values) for name, value in step["env"].items()}
        tools = (binary(tool).parent for tool in ("gh", "kustomize", "flux", "helm4"))
        return run(repo, step["run"], *tools, **runner | variables)

    repo.git("fetch", "origin")
    installed = step(install)
    assert installed.returncode == 0, installed.stderr

    lost = step(predict, arguments="--head\nHEAD\n", sarif="found.sarif")
    assert lost.returncode == 1, lost.stderr
    [own] = forge.comments
    assert TRAILER in own["body"] and own["body"] == summary.read_text()
    assert "from-chart" in own["body"]
    [cache] = (each["with"]["path"] for each in ACTION["runs"]["steps"] if "cache" in each.get("uses", ""))
    assert any(Path(filled(cache, context)).iterdir())
    assert '"ruleId": "loss"' in (repo.root / "found.sarif").read_text()

    forged = own | {"id": 99, "user": {"login": "someone"}}
    forge.comments.insert(0, dict(forged))
    repo.commit({}, f"Retire the app\n\n{TRAILER}")
    assert step(predict).returncode == 0
    assert (forge.comments, own["user"]["login"]) == ([forged, own], BOT)
    assert "Confirmed" in own["body"]

    assert step(predict, base="origin/mian").returncode == 2
    assert "could not tell" in own["body"]

    from_fork = step(predict, token="read-only")
    assert (from_fork.returncode, "::warning::" in from_fork.stdout) == (0, True)
    assert output.read_text().split() == ["status=1", "status=0", "status=2", "status=0"]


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


def test_the_gitlab_job_installs_fails_and_comments(repo, forge, tmp_path, pytestconfig):
    job = yaml.safe_load((CI / "gitlab-ci.yaml").read_text())["pruneguard"]
    source, image = Repo(tmp_path / "pruneguard"), tmp_path / "image"
    for name in ("webhook", "deploy"):
        shutil.copytree(ROOT / name, source.root / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = (*ROOT.glob("*.lock"), *(ROOT / name for name in ("pyproject.toml", "README.md", "LICENSE")))
    source.commit({file.name: file.read_bytes() for file in files})
    # The image has an active, writable base environment with Python in it.
    (image / "conda-meta").mkdir(parents=True)
    (image / "conda-meta/history").touch()
    (image / "bin").mkdir()
    (image / "bin/python").symlink_to(os.path.realpath(sys.executable))
    variables = job["variables"] | {"PRUNEGUARD_REPOSITORY": source.root.as_uri(), "ENTRIES": ENTRIES}
    variables["XDG_CACHE_HOME"] = variables["XDG_CACHE_HOME"].replace("$CI_PROJECT_DIR", str(repo.root))
    variables |= {"CONDA_PREFIX": image, "MAMBA_ROOT_PREFIX": image, "CONDA_CHANNELS": "conda-forge"}
    variables |= {"CONDA_PKGS_DIRS": binary("mamba").parents[1] / "pkgs", "PRUNEGUARD_TOKEN": TOKEN}
    variables |= {"MAMBA_SSL_VERIFY": ssl.get_default_verify_paths().cafile or ""}  # the machine's own CAs
    variables |= {"CI_API_V4_URL": forge.url, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    variables |= {"CI_MERGE_REQUEST_PROJECT_ID": 5, "CI_MERGE_REQUEST_IID": 3}
    variables |= pip_settings(pytestconfig)

    main, after = (
        run(repo, "\n".join(lines), image / "bin", binary("mamba").parent, **variables)
        for lines in (job["before_script"] + job["script"], job["after_script"])
    )

    assert (main.returncode, after.returncode) == (1, 0), main.stderr + after.stderr
    report = (repo.root / job["artifacts"]["paths"][0]).read_text()
    assert TRAILER in report and "from-chart" in report
    assert any((repo.root / job["cache"]["paths"][0]).iterdir())
    assert [one["body"] for one in forge.comments] == [report]
