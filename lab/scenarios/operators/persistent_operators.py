"""Operators that put back what is taken from them: a finalizer on Namespaces, a webhook's registration."""

from dataclasses import dataclass

from lab.api import Object, address
from lab.lab import Lab, unique
from lab.scenarios import gitops, records
from lab.scenarios.helm.backends import admission_webhook, service
from lab.scenarios.helm.chartparts import account, deployment, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import live, wait_until_present
from lab.standins import kustomize
from lab.standins.kubelet.container import Container
from lab.standins.loop import Key, Loop
from lab.standins.metadata import has_finalizer, remove_finalizer
from lab.standins.operator import keep_finalizer
from lab.wait import wait_for

_FINALIZES = "lab.invalid/namespace-operator"
_REGISTERS = "lab.invalid/policy-engine"
_VERBS = ("get", "list", "watch", "create", "update", "patch")


@dataclass(kw_only=True)
class NamespaceOperator(Release):
    """The release of an operator that puts its finalizer on objects that are not its own."""

    finalizer: str
    finalized: list[Object]

    def still_finalized(self) -> list[Object]:
        return [obj for obj in self.finalized if has_finalizer(live(self.lab, obj), self.finalizer)]

    def clean_up(self) -> None:
        super().clean_up()
        for obj in self._live(self.finalized):
            remove_finalizer(self.lab.api, obj, self.finalizer)


def namespace_operator(lab: Lab, helm: int) -> NamespaceOperator:
    """Install it in an enforced namespace, and wait until pruneguard has seen it add its finalizer.

    A real one finalizes every Namespace. Tests share the lab, so this one keeps to kube-system and two more.
    It also finalizes a Kustomization, as an object of a custom kind that is not its own.
    """
    name, home, other = unique("tenancy"), lab.namespace("tenancy", "enforce"), lab.namespace("bystander")
    finalizer, names = f"{name}.example.com/namespace", ["kube-system", home, other]
    spec = pod_spec(name, image=_FINALIZES, env={"FINALIZER": finalizer, "NAMES": " ".join(names)})
    rules = rule("", "namespaces", *_VERBS), rule(kustomize.GROUP, "kustomizations", *_VERBS)
    rights = account(name, home, *rules, cluster_wide=True)
    finalized = [manifest("v1", "Namespace", one) for one in names]
    finalized.append(lab.api.create(gitops.kustomization(lab, home, home)))
    release = NamespaceOperator(
        lab,
        helm,
        name,
        home,
        [deployment(name, home, spec), *rights],
        extras=finalized[2:],
        finalizer=finalizer,
        finalized=finalized,
    )
    release.kubelet.register(_FINALIZES, _finalize_namespaces)
    release.install()
    wait_for(lambda: release.still_finalized() == finalized, "the Namespaces to be finalized")
    kinds = ("Namespace", f"Kustomization.{kustomize.GROUP}")
    wait_for(
        lambda: all(finalizer in records.observed(lab, kind) for kind in kinds), "pruneguard to see that"
    )
    return release


def _finalize_namespaces(container: Container) -> int:
    def reconcile(obj: Object) -> None:
        if obj["metadata"]["name"] in container.env["NAMES"].split():
            keep_finalizer(container.api, obj, container.env["FINALIZER"], "manager")

    with Loop(container.api, "Namespace", reconcile), Loop(container.api, kustomize.KUSTOMIZATION, reconcile):
        return container.run_until_stopped()


def policy_engine(lab: Lab, helm: int, mode: str | None = None) -> Release:
    """Install a server that registers its fail-closed webhook again whenever that is deleted.

    The webhook configuration is the only entry of the release's `extras`.
    """
    name, home = unique("policy"), lab.namespace("policy", mode)
    backend, spec = service(name, home, name), pod_spec(name, image=_REGISTERS, env={"SERVICE": name})
    right = rule("admissionregistration.k8s.io", "validatingwebhookconfigurations", *_VERBS)
    manifests = [backend, deployment(name, home, spec), *account(name, home, right, cluster_wide=True)]
    release = Release(lab, helm, name, home, manifests, extras=[admission_webhook(backend, "Fail")])
    release.kubelet.register(_REGISTERS, _keep_registered)
    release.install()
    wait_until_present(lab, *release.extras)
    return release


def _keep_registered(container: Container) -> int:
    name = container.env["SERVICE"]
    registration = admission_webhook(service(name, container.namespace, name), "Fail")

    def register(key: Key) -> None:
        if key == (None, name):
            container.api.apply(registration)

    with Loop(container.api, address(registration)[0], lambda _: None, gone=register) as loop:
        loop.enqueue((None, name))
        return container.run_until_stopped()
