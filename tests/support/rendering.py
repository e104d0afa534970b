"""Renders the chart with real Helm."""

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
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


def by_name(text):
    return {f"{obj['kind']}/{obj['metadata']['name']}": obj for obj in yaml.safe_load_all(text) if obj}


def render(*args, **options):
    result = helm_template(*args, **options)
    assert result.returncode == 0, result.stderr
    return by_name(result.stdout)


def pod_of(objects):
    return objects["Deployment/pruneguard"]["spec"]["template"]["spec"]
