"""Runs a command in this process, which spares each test an interpreter's start and imports."""

import json
import os

from typer.testing import CliRunner

from lab.api import address
from lab.binaries import binary
from lab.guard import EXECUTABLE
from webhook.cli.main import app


def invoke(*args, env=None):
    return CliRunner().invoke(app, [str(arg) for arg in args], env=env, catch_exceptions=False)


def _environment(lab, helm):
    return {**lab.sandbox.env, "PATH": f"{binary(f'helm{helm}').parent}{os.pathsep}{os.defpath}"}


def start(lab, *args, helm=4):
    """As a process of its own, for a test that does something else meanwhile."""
    return lab.sandbox.start([EXECUTABLE, *args], env=_environment(lab, helm))


def pruneguard(lab, *args, kubeconfig=None):
    """With the lab as its only cluster, and the lab's Helm."""
    return invoke(*args, "--kubeconfig", kubeconfig or lab.kubeconfig, env=_environment(lab, 4))


def report(lab, *args, **options):
    """The JSON report, with the exit status under `exit`."""
    result = pruneguard(lab, *args, "-o", "json", **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout) | {"exit": result.exit_code}


def target(obj):
    _, name, namespace = address(obj)
    group = obj["apiVersion"].rpartition("/")[0]
    kind = f"{obj['kind']}.{group}" if group else obj["kind"]
    return [f"{kind}/{name}", *(["-n", namespace] if namespace else [])]


def release_target(release):
    return [f"release/{release.name}", "-n", release.namespace]


def short(ref):
    """Of an object in a report."""
    return f"{ref['kind']}/{ref['name']}"
