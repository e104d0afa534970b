"""An operator that nobody has a profile for: its chart's names are drawn at random."""

import random
import string
from dataclasses import dataclass
from typing import Literal

from lab.api import Object, address
from lab.lab import Lab
from lab.scenarios.helm.chartparts import account, crd, deployment, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins import operator
from lab.standins.metadata import marked
from lab.wait import wait_for

# The garbage collector takes up to 30 s to notice a new kind. The tests install this one before it starts.
EARLY_DEFINITION = crd("Earlybird", "early.example.com")


def _word() -> str:
    return "".join(random.SystemRandom().choices(string.ascii_lowercase, k=9))


@dataclass(kw_only=True)
class AnyOperator(Release):
    """The release of an operator, and the resources that carry its finalizer."""

    # As `Widget.example.com`.
    kind: str
    finalizer: str
    definition: Object
    operator_namespace: str
    resource_namespace: str
    # The Deployment, then its ServiceAccount, ClusterRole and binding, then what it mounts.
    controller: list[Object]
    first: bool

    def part(self, kind: str) -> Object:
        """The controller's manifest of this kind, as in `api.delete(*address(release.part("Secret")))`."""
        return next(obj for obj in self.controller if obj["kind"] == kind)

    def resources(self) -> list[Object]:
        return self.lab.api.list(self.kind, self.resource_namespace)

    def add_resource(self, namespace: str | None = None) -> Object:
        """Create a resource outside the release, and wait for its finalizer."""
        obj = self.lab.api.create(_resource(self.definition, namespace or self.resource_namespace))
        self.extras.append(obj)
        return self.finalized(obj)

    def finalized(self, obj: Object) -> Object:
        def read() -> Object | None:
            live = self.lab.api.require(*address(obj))
            return live if self.finalizer in live["metadata"].get("finalizers", []) else None

        return wait_for(read, f"the operator to add {self.finalizer}")

    def renamed(self) -> list[Object]:
        """Manifests for `upgrade`, in which every part of the controller has a new name."""
        others = [obj for obj in self.manifests if obj not in self.controller]
        has_config = any(obj["kind"] == "Secret" for obj in self.controller)
        self.controller = _controller(self.definition, self.finalizer, self.operator_namespace, has_config)
        return others + self.controller


def set_up(
    lab: Lab,
    helm: int,
    mode: str | None = None,
    *,
    crd_in: Literal["crds", "templates"] = "crds",
    resources: Literal["in-release", "beside", "elsewhere"] = "in-release",
    count: int = 2,
    config: bool = False,
    own_namespaces: bool = False,
    aggregated: bool = False,
    early_kind: bool = False,
    first: bool = False,
) -> AnyOperator:
    """Install the operator, and wait until `count` resources carry its finalizer.

    `resources`: they are part of the release, or are made by hand: `beside` the operator, or `elsewhere` in
        a Namespace that has the same mode.
    `config`: the operator mounts a Secret and a ConfigMap.
    `own_namespaces`: the chart brings one Namespace for the operator and one for the resources. Only the
        release's own namespace has a mode.
    `aggregated`: the operator's ClusterRole collects its rules from another, as Cluster API's does.
    `early_kind`: the resources are of `EARLY_DEFINITION`, for a test that needs the garbage collector to
        act on them. The chart then has no CRD.
    `first`: the operator was there first. The mode is set only once it has added its finalizers.
    """
    definition = EARLY_DEFINITION if early_kind else crd(f"{_word().title()}er", f"{_word()}.example.com")
    namespace, group = lab.namespace(_word(), None if first else mode), definition["spec"]["group"]
    finalizer, own_crds = f"{group}/{_word()}", [] if early_kind else [definition]
    home = _word() if own_namespaces else namespace
    manifests = [manifest("v1", "Namespace", home)] if own_namespaces else []
    extras, target = [*own_crds], home
    if resources == "elsewhere":
        target = lab.namespace(_word(), None if first else mode)
        extras.append(manifest("v1", "Namespace", target))
    elif resources == "in-release" and own_namespaces:
        target = _word()
        manifests.append(manifest("v1", "Namespace", target))
    controller = _controller(definition, finalizer, home, config)
    if aggregated:
        controller.append(_split_off_rules(controller, {f"{group}/aggregate-to-manager": "true"}))
    own = [_resource(definition, target) for _ in range(count if resources == "in-release" else 0)]
    release = AnyOperator(
        lab,
        helm,
        _word(),
        namespace,
        manifests + controller + (own if crd_in == "crds" else own_crds),
        own_crds if crd_in == "crds" else [],
        extras,
        kind=f"{definition['spec']['names']['kind']}.{group}",
        finalizer=finalizer,
        definition=definition,
        operator_namespace=home,
        resource_namespace=target,
        controller=controller,
        first=first,
    )
    release.install()
    wait_for(lambda: lab.api.discovery.serves(release.kind), f"{release.kind} to be served")
    if own and crd_in == "templates":
        # Helm cannot install a templated CRD together with its instances.
        release.upgrade(release.manifests + own)
    release.wait_until_available()
    for obj in own:
        release.finalized(obj)
    for _ in range(count - len(own)):
        release.add_resource()
    for name in {namespace, target if resources == "elsewhere" else namespace} if first else ():
        set_mode(lab, name, mode)
    return release


def _split_off_rules(controller: list[Object], labels: dict[str, str]) -> Object:
    [role] = (obj for obj in controller if obj["kind"] == "ClusterRole")
    role["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": labels}]}
    return marked(
        manifest(role["apiVersion"], "ClusterRole", _word(), rules=role.pop("rules")), "labels", labels
    )


def _resource(definition: Object, namespace: str) -> Object:
    spec = definition["spec"]
    return manifest(f"{spec['group']}/v1", spec["names"]["kind"], _word(), namespace)


def _controller(definition: Object, finalizer: str, namespace: str, config: bool) -> list[Object]:
    group, names, name = definition["spec"]["group"], definition["spec"]["names"], _word()
    mounts = [manifest("v1", kind, _word(), namespace) for kind in ("Secret", "ConfigMap") if config]
    env = {"KIND": f"{names['kind']}.{group}", "FINALIZER": finalizer}
    rights = rule(group, names["plural"], "get", "list", "watch", "update", "patch")
    return [
        deployment(_word(), namespace, pod_spec(name, image=operator.IMAGE, env=env, mounts=mounts)),
        *account(name, namespace, rights, cluster_wide=True),
        *mounts,
    ]
