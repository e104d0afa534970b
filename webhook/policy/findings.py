"""What a rule finds wrong with a delete."""

from dataclasses import dataclass

from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.policy.overrides import Override
from webhook.policy.warn_only import WarnReason


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One reason to refuse a delete, or to warn of it. It need not have a dependent, as a `Hold` has.

    It has nodes and a mode, and decides a verdict. What `lint` and `diff` print about a file is a `Remark`.
    """

    chain: tuple[Node, ...]  # from the root of the delete down to the object that the finding is about
    reason: str  # what is wrong; a message puts it after "<that object>, which"
    mode: Mode  # the mode that decides between refusing and only reporting
    warn_reason: WarnReason | None = None  # set if the finding only warns
    override: Override | None = None  # set if an annotation lets the delete through

    @property
    def blocks(self) -> bool:
        return self.warn_reason is None and self.override is None

    @property
    def refuses(self) -> bool:
        return self.blocks and self.mode is Mode.ENFORCE


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted(Finding):
    """The finding that an object which stays rests on the Namespace, CRD or claim at the end of `chain`."""

    by: Node
    root: Node | None  # the deployer's root that lists `by`
