"""Help is light and has examples, and bad input is one line with exit status 2."""

import json
import socket
import subprocess
import sys

import pytest

from lab.guard import EXECUTABLE
from tests.support.cli import invoke
from webhook.cli.teardown.command import seconds

COMMANDS = pytest.mark.parametrize(
    "command",
    [["plan", "ns/x"], ["why", "ns/x"], ["teardown", "ns/x"], ["status"], ["scan"]],
    ids=lambda command: command[0],
)


@COMMANDS
def test_help_has_examples(command):
    assert f"Examples:\n    pruneguard {command[0]}" in invoke(command[0], "--help").stdout


@pytest.mark.parametrize("args", [["--help"], ["teardown", "--help"]], ids=" ".join)
def test_help_loads_no_heavy_library(args):
    command = [sys.executable, "-X", "importtime", EXECUTABLE, *args]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Examples:" in result.stdout
    assert loaded & {"aiohttp", "asyncio", "kubernetes", "pydantic", "rich", "typer", "yaml"} == {"typer"}


def assert_one_line(result, cause):
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


@COMMANDS
def test_a_missing_kubeconfig(command, tmp_path):
    assert_one_line(invoke(*command, "--kubeconfig", tmp_path / "absent"), "no such file")


@COMMANDS
def test_a_cluster_that_does_not_answer(command, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}
        config = {
            "clusters": [{"name": "dead", "cluster": cluster}],
            "users": [{"name": "me", "user": {"token": "made-up"}}],
            "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "me"}}],
            "current-context": "dead",
        }
        (tmp_path / "config").write_text(json.dumps(config))

        assert_one_line(invoke(*command, "--kubeconfig", tmp_path / "config"), "cannot reach the cluster")
        assert_one_line(invoke(*command, "--kubeconfig", tmp_path / "config", "--context", "other"), "other")


@COMMANDS
def test_a_bad_profile(command, tmp_path):
    (tmp_path / "mine.yaml").write_text("version: 7\nname: mine\n")

    result = invoke(*command, "--profiles", tmp_path, "--kubeconfig", tmp_path / "absent")

    assert_one_line(result, "mine.yaml: version")


def test_durations_are_read_as_kubectl_reads_them():
    assert [seconds(one) for one in ("90", "90s", "1.5m", "1h30m")] == [90, 90, 90, 5400]


@pytest.mark.parametrize("duration", ["0", "-5s", "5d", "soon"])
def test_a_bad_timeout(duration, tmp_path):
    result = invoke("teardown", "ns/x", f"--timeout={duration}", "--kubeconfig", tmp_path / "absent")

    assert result.exit_code == 2
    assert "is not a duration" in result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        pytest.param(["scan", "--print-profile", "-o", "json"], "prints YAML", id="two formats at once"),
        pytest.param(["plan"], "KIND/NAME", id="no object"),
        pytest.param(["why", "ns/x", "-o", "yaml\n"], "'text', 'json'", id="an unknown format"),
    ],
)
def test_bad_usage_is_one_line(args, cause):
    result = subprocess.run([EXECUTABLE, *args], capture_output=True, text=True, check=False)

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
