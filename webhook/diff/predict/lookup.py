"""The pruner for each kind of root that is rendered."""

from webhook.diff.predict.applications import ApplicationPruner, ApplicationSetPruner
from webhook.diff.predict.kustomizations import KustomizationPruner
from webhook.diff.predict.pruner import Pruner
from webhook.diff.predict.releases import ReleasePruner
from webhook.diff.predict.resource_sets import ResourceSetPruner
from webhook.graph.refs import HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET
from webhook.graph.syncs import APPLICATION, APPLICATION_SET

PRUNERS: dict[str, Pruner] = {
    KUSTOMIZATION: KustomizationPruner(),
    HELM_RELEASE: ReleasePruner(),
    RESOURCE_SET: ResourceSetPruner(),
    APPLICATION: ApplicationPruner(),
    APPLICATION_SET: ApplicationSetPruner(),
}
