"""The ways to install the package, each outside the checkout and each ending in a server that answers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lab import verdicts
from lab.traffic import held_secret
from tests.support.paths import ROOT
from tests.support.wheels import pip_settings

HOME_IN_IMAGE = "/opt/pruneguard"


@pytest.fixture(scope="module", autouse=True)
def _locked_packages(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in pip_settings(pytestconfig).items():
            patch.setenv(name, value)
        yield


def run(*command, cwd, **variables):
    env = os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"} | variables
    env.pop("PYTHONPATH", None)
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def instructions():
    lines = re.sub(r"\\\n", " ", (ROOT / "Dockerfile").read_text()).splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Carries out the Dockerfile's COPY and RUN steps, with a folder in place of the image's."""
    source, home = tmp_path_factory.mktemp("src"), tmp_path_factory.mktemp("opt") / "pruneguard"
    in_context = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for instruction, argument in instructions():
        if instruction == "COPY" and not argument.startswith("--from"):
            *names, target = argument.split()
            assert set(names) <= in_context
            (source / target).mkdir(parents=True, exist_ok=True)
            for name in names:
                if (ROOT / name).is_dir():  # COPY keeps a symbolic link as a link
                    shutil.copytree(ROOT / name, source / target, symlinks=True, dirs_exist_ok=True)
                else:
                    shutil.copy(ROOT / name, source / target)
        # Compiling every module of every dependency would take most of this test's time.
        elif instruction == "RUN" and "compileall" not in argument:
            run("sh", "-c", argument.replace(HOME_IN_IMAGE, str(home)), cwd=source, PATH=path)
    shutil.rmtree(source)
    return home


def install(target, image, folder):
    """Into an environment of its own, which borrows only the dependencies from the image's."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    python = folder / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", target, cwd=folder.parent)
    (packages,), (borrowed,) = (home.glob("lib/*/site-packages") for home in (folder, image))
    for entry in borrowed.iterdir():
        if not entry.name.startswith(("webhook", "pruneguard", "__pycache__")):
            (packages / entry.name).symlink_to(entry)
    return folder / "bin" / "pruneguard"


def assert_guards(lab, start_guard, executable):
    start_guard(executable=executable)
    with held_secret(lab) as held:
        assert "Cluster API" in verdicts.wait_for_verdict(lab, held, "deny").text


def test_the_dockerfiles_steps_install_a_built_wheel_whose_entry_point_guards(lab, start_guard, image):
    last = dict(instructions())
    (entry_point,) = json.loads(last["ENTRYPOINT"])
    assert last["COPY"] == f"--from=build {HOME_IN_IMAGE} {HOME_IN_IMAGE}"
    assert json.loads(last["CMD"]) == ["serve"]
    assert int(last["USER"].partition(":")[0]) > 0
    assert_guards(lab, start_guard, Path(entry_point.replace(HOME_IN_IMAGE, str(image))))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a Git checkout")
def test_an_install_from_git_guards(lab, start_guard, image, tmp_path):
    assert_guards(lab, start_guard, install(f"git+{ROOT.as_uri()}", image, tmp_path / "env"))
