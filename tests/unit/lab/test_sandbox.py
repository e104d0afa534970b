"""The lab leaves nothing behind, and keeps its children away from the user's settings."""

import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lab.sandbox import Sandbox, free_port
from lab.wait import wait_for
from tests.support.paths import ROOT

OWNER = """
import sys
from lab.sandbox import Sandbox
sandbox = Sandbox()
sandbox.start([sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", sandbox.folder, sys.argv[1]])
print(sandbox.folder, flush=True)
sys.stdin.read()
"""


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["it is terminated", "it is killed"])
def test_children_and_files_go_with_their_owner(ending):
    port = free_port()
    command = [sys.executable, "-c", OWNER, str(port)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT
    ) as owner:
        folder = Path(owner.stdout.readline().strip())
        wait_for(lambda: listens(port), "the child to listen")
        assert (folder / "home").is_dir()

        owner.send_signal(ending)

    wait_for(lambda: not listens(port) and not folder.exists(), "the child and the folder to go")


def test_children_do_not_inherit_the_users_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/production/kubeconfig")
    monkeypatch.setenv("HELM_KUBEAPISERVER", "https://production.invalid")
    with contextlib.closing(Sandbox()) as sandbox:
        seen = sandbox.start(["env"]).wait(30).stdout

    assert "production" not in seen
    assert f"KUBECONFIG={sandbox.folder}" in seen
