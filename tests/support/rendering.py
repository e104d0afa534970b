"""Renders the chart with real Helm."""

import functools
import json
import subprocess

import yaml

from lab.binaries import binary
from tests.support.paths import ROOT

CHART = ROOT / "deploy" / "chart"
NAMESPACE = "pruneguard-system"


def helm_template(*args, values=None, helm=3, namespace=NAMESPACE):
    command = [binary(f"helm{helm}"), "template", "pruneguard", CHART, "--namespace", namespace]
    command += ["--kube-version", "1.30.0", *args, "--values", "-"]
    return _run(tuple(command), json.dumps(values or {}))


@functools.cache
def _run(command, values):
    """Many tests render the same values, and the chart does not change meanwhile."""
    return subprocess.run(command, input=values, capture_output=True, text=True)


def by_name(text):
    """The objects in a YAML stream, by `Kind/name`."""
    objects = yaml.load_all(text, yaml.CSafeLoader)
    return {f"{obj['kind']}/{obj['metadata']['name']}": obj for obj in objects if obj}


def render(*args, **options):
    result = helm_template(*args, **options)
    assert result.returncode == 0, result.stderr
    return by_name(result.stdout)


def pod_of(objects):
    return objects["Deployment/pruneguard"]["spec"]["template"]["spec"]
