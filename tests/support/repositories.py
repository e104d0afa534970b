"""Small Flux repositories, and short ways to look at what was rendered."""

import json
import os
import subprocess

import yaml

from lab.binaries import binary
from tests.support.cli import invoke
from webhook.diff.render.change import Change
from webhook.graph.refs import KUSTOMIZATION, Ref

ENCRYPTED = "ENC[AES256_GCM,data:{},iv:AA==,tag:AA==,type:str]"


def programs():
    """The variables under which a command finds the lab's kustomize, flux and helm and no Git settings."""
    folders = [str(binary(tool).parent) for tool in ("kustomize", "flux", "helm4")]
    return {"PATH": os.pathsep.join([*folders, os.environ["PATH"]]), "GIT_CONFIG_GLOBAL": os.devnull}


class Repo:
    """Its entry is the folder `cluster`."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "--initial-branch=main", "--template=")

    def git(self, *arguments):
        command = [
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "maintenance.auto=0",
        ]
        return subprocess.run([*command, *arguments], cwd=self.root, capture_output=True, check=True).stdout

    def write(self, files):
        """A value is bytes, text, an object, a list of objects, or None to remove the file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, bytes | str):
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            else:
                documents = content if isinstance(content, list) else [content]
                path.write_text(yaml.safe_dump_all(documents, sort_keys=False))

    def commit(self, files, message="change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--cleanup=verbatim", f"--message={message}")

    def change(self, base="HEAD", head=None, **options):
        return Change(self.root / "cluster", base, head, **options)

    def compare(self, before, after, **options):
        self.commit(before)
        self.write(after)
        return self.change(**options).render_changed()

    def run(self, *arguments, base="HEAD", entry="cluster", env=None):
        """Run `pruneguard diff` on the working tree."""
        return invoke("diff", self.root / entry, "--base", base, *arguments, env=env or programs())

    def diff(self, before, after, *arguments):
        self.commit(before)
        self.write(after)
        return self.report(*arguments)

    def report(self, *arguments, **options):
        """The JSON report, with the exit status added under `exit`."""
        result = self.run("-o", "json", *arguments, **options)
        assert result.stdout, result.stderr
        return json.loads(result.stdout) | {"exit": result.exit_code}

    def render(self, files, **options):
        self.commit(files)
        return self.change(**options).render_all().head


def obj(kind, name, namespace=None, api_version="v1", **rest):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | rest.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def claim(name, namespace=None, **rest):
    return obj("PersistentVolumeClaim", name, namespace, **rest)


def flux(name, path=None, source="flux-system", **spec):
    """A Flux Kustomization, by default for the folder of its name."""
    spec = {
        "path": path or f"./{name}",
        "prune": True,
        "sourceRef": {"kind": "GitRepository", "name": source},
    } | spec
    return obj("Kustomization", name, "flux-system", "kustomize.toolkit.fluxcd.io/v1", spec=spec)


def release(name, namespace="shop", **spec):
    return obj("HelmRelease", name, namespace, "helm.toolkit.fluxcd.io/v2", spec=spec)


def git_source(name, url="https://example.com/fleet.git", **spec):
    return obj("GitRepository", name, "flux-system", "source.toolkit.fluxcd.io/v1", spec={"url": url} | spec)


def component(**fields):
    return {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", **fields}


def taking(*holders, **inline):
    """A `postBuild`. A holder is `Kind/name`."""
    references = [dict(zip(("kind", "name"), each.split("/"), strict=True)) for each in holders]
    return {"substituteFrom": references, "substitute": inline}


def of(side, name):
    return side.roots[Ref(KUSTOMIZATION, "flux-system", name)]


def paths(side, name):
    return sorted(ref.path for ref in of(side, name).objects)


def body(side, kustomization, name):
    (found,) = (each.body for ref, each in of(side, kustomization).objects.items() if ref.name == name)
    return found


def named(entries, key="object"):
    """`Kind/name` of each entry in a list of a JSON report."""
    return sorted(f"{entry[key]['kind']}/{entry[key]['name']}" for entry in entries)


def errors(report):
    """`rule Kind/name` of each error in a JSON report, which must agree with its exit status."""
    found = sorted(
        f"{one['rule']} {named([one])[0]}" for one in report["findings"] if one["level"] == "error"
    )
    assert report["exit"] == bool(found)
    return found


def causes(differences):
    return {each.object.ref.path: str(each.cause) for each in differences}


def unknown_in(side):
    return [unknown for root in side.roots.values() for unknown in root.unknown]


def reasons(unknown):
    return sorted(
        (each.reason.value, each.object.name if each.object else each.root.name) for each in unknown
    )
