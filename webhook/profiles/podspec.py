"""Reads from a Pod spec its account, its Secrets and ConfigMaps, its program, and its settings."""

import re
from collections.abc import Iterator
from sys import intern

from webhook.graph.fields import Json, dig, items, mapping, text, texts
from webhook.graph.node import Watched
from webhook.graph.refs import ACCOUNT, CLAIM, CONFIG_MAP, POD, SECRET, Ref
from webhook.profiles.metadata import shared_name

# The usual ways to limit a controller to some namespaces.
_WATCH_VARIABLE = re.compile(r"WATCH(?:ED)?_NAMESPACES?")
_WATCH_FLAG = re.compile(r"(?:^|\s)--?(watch(?:ed)?-)?namespaces?[= ]([^-\s]\S*)")
_DEFAULT_ACCOUNT_FLAG = re.compile(r"(?:^|\s)--default-service-account[= ](\S*)")
_NAMESPACE_NAME = re.compile(r"[a-z0-9][a-z0-9-]*")
_UNLIMITED = Watched()
_ANNOTATION_PATH = re.compile(r"metadata\.annotations\['(.+)'\]")


def pod_template(kind: str, body: Json) -> Json:
    """The part of a Pod or a workload that has the Pod's `metadata` and `spec`."""
    return body if kind == POD else mapping(body, "spec", "template")


def containers(spec: Json) -> list[Json]:
    return [one for one in items(spec, "initContainers") + items(spec, "containers") if isinstance(one, dict)]


def account_of(spec: Json, namespace: str) -> Ref:
    name = text(spec, "serviceAccountName") or text(spec, "serviceAccount") or "default"
    return Ref(ACCOUNT, namespace, intern(name))


def mounts_of(spec: Json, namespace: str) -> list[Ref]:
    """The Secrets and ConfigMaps without which the Pod does not start."""
    found = (
        Ref(kind, namespace, shared_name(name))
        for kind, source in _sources(spec)
        if dig(source, "optional") is not True
        and (name := text(source, "secretName") or text(source, "name"))
    )
    # Kubernetes publishes its CA in every namespace, and puts it back when it is deleted.
    return [ref for ref in dict.fromkeys(found) if (ref.kind, ref.name) != (CONFIG_MAP, "kube-root-ca.crt")]


def claims_of(spec: Json, namespace: str) -> list[Ref]:
    names = (text(volume, "persistentVolumeClaim", "claimName") for volume in items(spec, "volumes"))
    return [Ref(CLAIM, namespace, shared_name(name)) for name in dict.fromkeys(names) if name]


def _sources(spec: Json) -> Iterator[tuple[str, object]]:
    for volume in items(spec, "volumes"):
        for source in (volume, *items(volume, "projected", "sources")):
            yield SECRET, dig(source, "secret")
            yield CONFIG_MAP, dig(source, "configMap")
    for container in containers(spec):
        for source in items(container, "envFrom"):
            yield SECRET, dig(source, "secretRef")
            yield CONFIG_MAP, dig(source, "configMapRef")
        for variable in items(container, "env"):
            yield SECRET, dig(variable, "valueFrom", "secretKeyRef")
            yield CONFIG_MAP, dig(variable, "valueFrom", "configMapKeyRef")


def program_of(spec: Json) -> str:
    """Each container's image without its tag, and its executable. These survive a rename and an upgrade."""
    programs = []
    for container in items(spec, "containers"):
        registry, _, image = text(container, "image").partition("@")[0].rpartition("/")
        executable = texts(container, "command")[:1]
        programs.append(" ".join((f"{registry}/{image.partition(':')[0]}".lstrip("/"), *executable)))
    return intern(", ".join(programs)[:500])


def images_in(program: str) -> list[str]:
    """The images, without their tags, in what `program_of` returns."""
    return [container.partition(" ")[0] for container in program.split(", ")]


def settings_of(spec: Json) -> int:
    """A hash of the containers' arguments and variables. Replicas of one controller have the same."""
    fields = [[dig(one, key) for key in ("command", "args", "env")] for one in items(spec, "containers")]
    return hash(repr(fields))


def default_account_of(spec: Json) -> str:
    """The account that Flux's `--default-service-account` names, or "". The last such flag counts."""
    name = ""
    for container in items(spec, "containers"):
        variables = {f"$({text(one, 'name')})": text(one, "value") for one in items(container, "env")}
        words = texts(container, "command") + texts(container, "args")
        for value in _DEFAULT_ACCOUNT_FLAG.findall(" ".join(words)):
            name = variables.get(value, value)
    return name


def watched_by(template: Json, namespace: str) -> Watched:
    """The namespaces that a Pod's variables or flags tell its controller to watch."""
    certain: list[str] = []
    likely: list[str] = []
    for container in items(template, "spec", "containers"):
        variables = {text(one, "name"): one for one in items(container, "env")}
        certain += [f"$({name})" for name in variables if _WATCH_VARIABLE.fullmatch(name)]
        for is_watch, value in _WATCH_FLAG.findall(
            " ".join(texts(container, "command") + texts(container, "args"))
        ):
            (certain if is_watch else likely).append(value)
        for values in (certain, likely):
            values[:] = [
                _value_of(variables.get(value[2:-1]), template, namespace)
                if value.startswith("$(")
                else value
                for value in values
            ]
    names = [name.strip() for value in certain or likely for name in value.split(",")]
    # An empty value means every namespace. Anything else that is no name may be a pattern or a selector.
    if names and all(map(_NAMESPACE_NAME.fullmatch, names)) and "all" not in names:
        return Watched(tuple(map(intern, dict.fromkeys(names))), is_certain=bool(certain))
    return _UNLIMITED


def _value_of(variable: object, template: Json, namespace: str) -> str:
    """A variable's value, if the Pod template has it. OLM passes the namespaces in an annotation."""
    path = text(variable, "valueFrom", "fieldRef", "fieldPath")
    if annotation := _ANNOTATION_PATH.fullmatch(path):
        return text(template, "metadata", "annotations", annotation[1])
    return namespace if path == "metadata.namespace" else text(variable, "value")
