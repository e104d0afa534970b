"""Reads from a Pod spec its account, its Secrets and ConfigMaps, and the program that it runs."""

from collections.abc import Iterator
from sys import intern

from webhook.graph.fields import Json, dig, items, mapping, text, texts
from webhook.graph.refs import ACCOUNT, CONFIG_MAP, POD, SECRET, Ref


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
        Ref(kind, namespace, name)
        for kind, source in _sources(spec)
        if dig(source, "optional") is not True
        and (name := text(source, "secretName") or text(source, "name"))
    )
    # Kubernetes publishes its CA in every namespace, and puts it back when it is deleted.
    return [ref for ref in dict.fromkeys(found) if (ref.kind, ref.name) != (CONFIG_MAP, "kube-root-ca.crt")]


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
