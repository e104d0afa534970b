"""Finalized objects whose clean-up needs something else: credentials, a class, or room for a new Pod."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from lab.api import Object, address
from lab.lab import Lab, unique
from lab.scenarios.helm.chartparts import crd, manifest
from lab.scenarios.objects import force_delete, live, secret
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins import referring
from lab.standins.metadata import marked
from lab.wait import wait_for

_PROVIDER, _UNKNOWN, _TOFU = "cloud.m.example.com", "ledger.example.com", "infra.contrib.fluxcd.io"
_NETWORKING = "networking.k8s.io/v1"
_OURS = "lab.invalid/references"
# Each kind with its finalizer, and what its controller needs in order to remove that.
_CONTROLLERS = (
    (f"Bucket.s3.{_PROVIDER}", "finalizer.managedresource.crossplane.io", referring.connects_as_crossplane),
    (f"Ledger.{_UNKNOWN}", f"{_UNKNOWN}/cleanup", referring.reads_credentials),
    (f"Terraform.{_TOFU}", "finalizers.tf.contrib.fluxcd.io", referring.starts_runner),
    ("Ingress.networking.k8s.io", "ingress.k8s.aws/resources", referring.finds_class),
)


@dataclass
class FinalizerReferences:
    """Each method creates a dependent and its providers, and returns them with the dependent first."""

    lab: Lab
    created: list[Object] = field(default_factory=list)

    def bucket(self, namespace: str) -> list[Object]:
        """A namespaced Crossplane resource, its Secret, its ProviderConfig and its ProviderConfigUsage."""
        credentials = {"source": "Secret", "secretRef": {"name": "cloud", "namespace": namespace}}
        config = manifest(f"{_PROVIDER}/v1", "ProviderConfig", "team", namespace)
        spec = {"forProvider": {}, "providerConfigRef": {"kind": "ProviderConfig", "name": "team"}}
        bucket = manifest(f"s3.{_PROVIDER}/v1", "Bucket", "logs", namespace, spec=spec)
        made = self._create(
            bucket, secret("cloud", namespace), config | {"spec": {"credentials": credentials}}
        )
        return [*made, self.lab.api.create(referring.usage_of(live(self.lab, bucket)))]

    def ledger(self, namespace: str) -> list[Object]:
        """A resource of a kind that no profile knows, its Secret, and the BackendConfig between them."""
        return self._create(*ledger_manifests(namespace))

    def terraform(self, namespace: str) -> list[Object]:
        spec = {"destroyResourcesOnDeletion": True}
        terraform = manifest(f"{_TOFU}/v1", "Terraform", "network", namespace, spec=spec)
        return self._create(terraform, manifest("v1", "ServiceAccount", "tf-runner", namespace))

    def ingress(self, namespace: str) -> list[Object]:
        name, backend = unique("alb"), {"service": {"name": "shop", "port": {"number": 80}}}
        spec = {"ingressClassName": name, "defaultBackend": backend}
        return self._create(
            manifest(_NETWORKING, "Ingress", "shop", namespace, spec=spec),
            manifest(_NETWORKING, "IngressClass", name, spec={"controller": "ingress.k8s.aws/alb"}),
        )

    def finalized(self, dependent: Object) -> None:
        """Wait for the finalizer. The object is then removed with the scenario."""
        self.created.append(dependent)
        wait_for(lambda: live(self.lab, dependent)["metadata"].get("finalizers"), "the finalizer")

    def _create(self, dependent: Object, *providers: Object) -> list[Object]:
        for obj in (*providers, marked(dependent, "labels", {_OURS: "true"})):
            self.lab.api.create(obj)
        self.finalized(dependent)
        return [dependent, *providers]


def ledger_manifests(namespace: str) -> list[Object]:
    spec = {"backendConfigRef": {"name": "main"}}
    return [
        marked(
            manifest(f"{_UNKNOWN}/v1", "Ledger", "books", namespace, spec=spec), "labels", {_OURS: "true"}
        ),
        secret("login", namespace),
        manifest(f"{_UNKNOWN}/v1", "BackendConfig", "main", namespace, spec={"secretRef": {"name": "login"}}),
    ]


def _definition(kind: str, group: str, *categories: str) -> Object:
    definition = crd(kind, group)
    definition["spec"]["names"]["categories"] = list(categories)
    return definition


@contextlib.contextmanager
def finalizer_references(lab: Lab) -> Iterator[FinalizerReferences]:
    """Install the CRDs and run the controllers. Afterwards, remove the dependents and the CRDs."""
    definitions = [
        _definition("Bucket", f"s3.{_PROVIDER}", "crossplane", "managed"),
        _definition("ProviderConfig", _PROVIDER, "crossplane", "providerconfig"),
        _definition("ProviderConfigUsage", _PROVIDER, "crossplane", "providerconfig"),
        _definition("Ledger", _UNKNOWN),
        _definition("BackendConfig", _UNKNOWN),
        _definition("Terraform", _TOFU),
    ]
    lab.install_crds(definitions)
    scenario = FinalizerReferences(lab)
    try:
        with contextlib.ExitStack() as stack:
            for controller in _CONTROLLERS:
                stack.enter_context(referring.finalizing(lab.api, *controller, labels=_OURS))
            yield scenario
    finally:
        for obj in scenario.created:
            if lab.api.get("Namespace", obj["metadata"]["namespace"]):
                set_mode(lab, obj["metadata"]["namespace"], "off")
                force_delete(lab, obj)
        for definition in definitions:
            lab.api.delete(*address(definition))
