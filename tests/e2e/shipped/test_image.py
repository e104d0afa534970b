"""The built image, run as its own user. `make image-test` builds it, and runs this."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import verdicts
from lab.traffic import held_secret

IMAGE = os.environ.get("PRUNEGUARD_LAB_IMAGE")


def buildah(*arguments):
    return subprocess.run(
        ["buildah", *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


@pytest.fixture
def root():
    """The image's root folder."""
    container = buildah("from", "--pull=never", IMAGE)
    yield buildah("mount", container)
    buildah("rm", container)


@pytest.mark.skipif(not IMAGE, reason="PRUNEGUARD_LAB_IMAGE names no image")
def test_the_server_in_the_image_guards(lab, start_guard, root, tmp_path):
    config = json.loads(buildah("inspect", "--type", "image", IMAGE))["OCIv1"]["config"]
    kubeconfig = lab.kubeconfig_for(lab.control_plane.tokens["pruneguard"])
    whole = lab.kubectl("--kubeconfig", kubeconfig, "config", "view", "--raw", "--flatten").stdout
    Path(root, "kubeconfig").write_text(whole)
    # Like a container runtime, this gives it a /proc. The server loads its key through that.
    command = [shutil.which("unshare"), f"--mount-proc={root}/proc"]
    command += [shutil.which("chroot"), f"--userspec={config['User']}", root, *config["Entrypoint"]]
    entry_point = tmp_path / "entry-point"
    entry_point.write_text(
        f'#!/bin/sh\nexec env -i {shlex.join([*config["Env"], *command])} "$@" --kubeconfig /kubeconfig\n'
    )
    entry_point.chmod(0o755)

    start_guard(executable=entry_point)

    with held_secret(lab) as held:
        assert "Cluster API" in verdicts.wait_for_verdict(lab, held, "deny").text
