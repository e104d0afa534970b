"""The pruner for each kind of root that is rendered."""

from webhook.diff.predict.kustomizations import KustomizationPruner
from webhook.diff.predict.pruner import Pruner
from webhook.graph.refs import KUSTOMIZATION

PRUNERS: dict[str, Pruner] = {KUSTOMIZATION: KustomizationPruner()}
