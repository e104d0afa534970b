"""Flux as its own command-line program installs it."""

import yaml

from lab.api import Object
from lab.binaries import binary
from lab.lab import Lab
from lab.scenarios.helm.chartparts import without_descriptions

VERSION = "2.8.8"
CONTROLLERS = ("source-controller", "kustomize-controller", "helm-controller")


def components(lab: Lab) -> list[Object]:
    """What `flux install` applies: the Namespace, CRDs, RBAC and Deployments. It needs no network."""
    exported = lab.run(binary("flux"), "install", "--export", f"--components={','.join(CONTROLLERS)}").stdout
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    return list(without_descriptions(list(filter(None, yaml.load_all(exported, loader)))))
