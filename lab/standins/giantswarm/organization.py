"""Giant Swarm's organization-operator: an Organization has a Namespace, and takes it along."""

from lab.api import Api, Object, address
from lab.standins.loop import Key, Loop
from lab.standins.metadata import add_finalizer, create_owned, is_deleting, manifest, remove_finalizer

ORGANIZATION = "security.giantswarm.io/v1alpha1/Organization"
_FINALIZER = "organization.giantswarm.io/finalizer"


class OrganizationOperator:
    """Creates each Organization's Namespace, and deletes it before the Organization goes."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.loop = Loop(api, ORGANIZATION, self._reconcile, related={"Namespace": _organizations})

    def _reconcile(self, organization: Object) -> None:
        recorded = organization.get("status", {}).get("namespace")
        if is_deleting(organization):
            # A refusal raises, so it is retried.
            if not (recorded and self._api.delete("Namespace", recorded)):
                remove_finalizer(self._api, organization, _FINALIZER)
            return
        add_finalizer(self._api, organization, _FINALIZER)
        name = f"org-{organization['metadata']['name']}"
        labels = {
            "giantswarm.io/organization": organization["metadata"]["name"],
            "giantswarm.io/managed-by": "organization-operator",
            "kubernetes.io/metadata.name": name,
        }
        namespace = self._api.get("Namespace", name)
        if namespace is None:
            create_owned(self._api, manifest("v1/Namespace", name), organization, labels)
        elif namespace["metadata"]["labels"] != labels:
            # Upstream replaces the labels too, so an opt-in lasts only as an annotation.
            self._api.update(namespace | {"metadata": namespace["metadata"] | {"labels": labels}})
        if recorded != name:
            self._api.patch_status(*address(organization), {"namespace": name})


def _organizations(namespace: Object) -> list[Key]:
    owners = namespace["metadata"].get("ownerReferences", [])
    return [(None, owner["name"]) for owner in owners if owner["kind"] == "Organization"]
