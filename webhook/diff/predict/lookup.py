"""The pruner for each kind of root that is rendered."""

from webhook.diff.predict.kustomizations import KustomizationPruner
from webhook.diff.predict.pruner import Pruner
from webhook.diff.predict.releases import ReleasePruner
from webhook.graph.refs import HELM_RELEASE, KUSTOMIZATION

PRUNERS: dict[str, Pruner] = {KUSTOMIZATION: KustomizationPruner(), HELM_RELEASE: ReleasePruner()}
