"""RBAC rules, and what a set of them permits."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple


class Rule(NamedTuple):
    """One rule of a Role or a ClusterRole. `names` is its `resourceNames`."""

    groups: tuple[str, ...]
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    names: tuple[str, ...] = ()

    @property
    def updates(self) -> bool:
        return "update" in self.verbs or "patch" in self.verbs or "*" in self.verbs

    def allows(self, verb: str, group: str, resource: str, name: str = "") -> bool:
        subresource = resource.partition("/")[2]
        return (
            ("*" in self.verbs or verb in self.verbs)
            and ("*" in self.groups or group in self.groups)
            and (
                "*" in self.resources
                or resource in self.resources
                or (subresource != "" and f"*/{subresource}" in self.resources)
            )
            and (not self.names or name in self.names)
        )


def allows(rules: Iterable[Rule], verb: str, group: str, resource: str, name: str = "") -> bool:
    return any(rule.allows(verb, group, resource, name) for rule in rules)


def covers(rules: Iterable[Rule], wanted: Iterable[Rule]) -> bool:
    """Whether `rules` permit everything that `wanted` does."""
    granted = tuple(rules)
    return all(
        allows(granted, *request)
        for rule in wanted
        for request in product(rule.verbs, rule.groups, rule.resources, rule.names or ("",))
    )
