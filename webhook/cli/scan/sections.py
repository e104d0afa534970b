"""A scan in words: the sections that its text and its Markdown share, what can be acted on first."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from webhook.cli.restore.listing import TITLE
from webhook.cli.scan.collect import ScanReport
from webhook.cli.status.confirmations import standing
from webhook.diagnosis.causes import Cause
from webhook.diagnosis.scan.finalizers import Attribution
from webhook.diagnosis.scan.roots import Risk
from webhook.formatting.commands import kubectl_for_all, pruneguard_command
from webhook.formatting.text import counted, listing
from webhook.graph.names import MODE, PROTECT, Mode
from webhook.graph.refs import CLAIM, CRD, NAMESPACE, Ref
from webhook.messages.losses import name_losses
from webhook.needs.losses import Loss
from webhook.policy.holds import Hold

Harm = TypeVar("Harm", Loss, Hold)
NAMESPACES_PER_ENTRY = 6
_PURPOSES = {
    f"{MODE}={Mode.AUDIT}": "have unsafe deletes reported",
    f"{MODE}={Mode.ENFORCE}": "have unsafe deletes refused, so first see `pruneguard status`",
    f"{PROTECT}=true": "protect what is irreplaceable",
}


class Entry(NamedTuple):
    """One thing that the scan says, and the commands that go with it."""

    words: str
    commands: tuple[str, ...] = ()


class Section(NamedTuple):
    """The entries on one subject, the worst first."""

    title: str
    entries: list[Entry]
    is_finding: bool = True  # if false, its entries do not change the exit status


def opening(report: ScanReport) -> str:
    graph = report.view.graph
    webhook = {
        True: "is registered" if report.scan.exposure.is_guarding else "is registered, but is down",
        False: "is not installed",
        None: "cannot be seen with your rights",
    }[report.registered]
    scope = f", for namespace {report.namespace}" if report.namespace else ""
    namespaces = counted(len(graph.of_kind(NAMESPACE)), "namespace")
    return f"Scanned {len(graph):,} objects in {namespaces}{scope}. pruneguard's webhook {webhook}."


def conclusion(report: ScanReport, found: Sequence[Section]) -> str:
    scan = report.scan
    count = sum(len(section.entries) for section in found if section.is_finding)
    if count:
        words = f"{counted(count, 'finding')}."
    else:
        words = "No finding in what you may read." if report.partial else "No finding."
    guarded = sum(any(scan.exposure.is_refused(risk, one) for one in risk.harms) for risk in scan.risks)
    if report.registered and guarded:
        words += f" pruneguard guards the deletion of {counted(guarded, 'root')}."
    return words


def sections(report: ScanReport, *, show_all: bool) -> list[Section]:
    """The sections that have an entry: the findings, then the next steps, then what is only good to know."""
    scan = report.scan
    mistyped = [Entry(f"{one.ref}: {one.typo.describe()}", one.repair.commands) for one in report.mistyped]
    confirmed = [Entry(row.head, tuple(row.details)) for row in standing(report.view, report.namespace)]
    kept = [Entry(one.summary, (one.restore,) if one.restore else ()) for one in report.kept]
    found = [
        Section("Stuck now", [Entry(one.message, one.repairs[0].commands) for one in scan.stuck]),
        Section("Dead APIs and webhooks", [_with_advice(one) for one in scan.dead_backends]),
        Section(
            "Objects that have lost what their deletion needs",
            [Entry(one.message) for one in scan.would_hang],
        ),
        Section("Deletes that would strand something", list(_stranding(report))),
        Section("Mistyped labels", mistyped),
        Section(
            "Leftovers", [Entry(f"{one.ref}: {one.reason}.", (one.command,)) for one in report.leftovers]
        ),
        Section(TITLE, kept, is_finding=False),
        Section("Standing confirmations", confirmed, is_finding=False),
        Section("Namespaces to opt in", list(_opting_in(report)), is_finding=False),
        Section("Deletes that would destroy data for good", list(_destroying(report)), is_finding=False),
    ]
    if show_all:
        controllers = list(_controllers(scan.finalizers))
        found.append(Section("Who removes each finalizer", controllers, is_finding=False))
    return [section for section in found if section.entries]


def _with_advice(cause: Cause) -> Entry:
    """A dead backend with its last repair, which is the only one that can have a command."""
    last = cause.repairs[-1]
    return Entry(f"{cause.message} {last.action}", last.commands)


def _exposed(
    report: ScanReport, harms: Callable[[Risk], list[Harm]], name: Callable[[Harm], Ref]
) -> list[tuple[list[Ref], list[Harm]]]:
    """The harms that nothing would stop, the most first, each group with the roots that would cause it.

    Roots share a group if they harm the same objects. `name` gives the object of one harm.
    """
    alike: dict[frozenset[Ref], tuple[list[Ref], list[Harm]]] = {}
    # An entry names its first root. That is the one with the smallest cascade, and a CRD only as a last
    # choice, because people rarely delete one.
    for risk in sorted(report.scan.risks, key=lambda one: (one.root.kind == CRD, one.takes, one.root)):
        if exposed := [one for one in harms(risk) if report.scan.exposure.is_exposed(risk, one)]:
            alike.setdefault(frozenset(map(name, exposed)), ([], exposed))[0].append(risk.root)
    return sorted(alike.values(), key=lambda pair: -len(pair[1]))


def _any_of(roots: list[Ref]) -> str:
    """`Namespace a`, `Namespace a or Helm release a/b`, or `Namespace a, like 3 other roots,`."""
    return (
        f"{roots[0]}, like {len(roots) - 1} other roots," if len(roots) > 2 else " or ".join(map(str, roots))
    )


def _destroying(report: ScanReport) -> Iterator[Entry]:
    """Everyone knows that a Namespace takes its claims, so all such Namespaces share one entry."""

    def losses_of(harms: Callable[[Risk], list[Loss]]) -> list[tuple[list[Ref], list[Loss]]]:
        return _exposed(report, harms, lambda one: one.node.ref)

    if obvious := losses_of(lambda risk: risk.destroys if _takes_only_own_claims(risk) else []):
        obvious.sort(key=lambda pair: -sum(one.size for one in pair[1]))
        claims = name_losses(report.view, [one for _, harms in obvious for one in harms])
        names = listing([roots[0].name for roots, _ in obvious])
        yield Entry(f"Nothing guards {claims}, in {counted(len(obvious), 'namespace')}: {names}.")
    found = losses_of(lambda risk: [] if _takes_only_own_claims(risk) else risk.destroys)
    # A loss with no size, such as a Cluster, weighs more than any volume.
    found.sort(key=lambda pair: (-sum(not one.size for one in pair[1]), -sum(one.size for one in pair[1])))
    for roots, harms in found:
        yield Entry(f"{_any_of(roots)} would destroy {name_losses(report.view, harms)}.")


def _takes_only_own_claims(risk: Risk) -> bool:
    lost = (one.node.ref for one in risk.destroys)
    return risk.root.kind == NAMESPACE and all(
        (ref.kind, ref.namespace) == (CLAIM, risk.root.name) for ref in lost
    )


def _stranding(report: ScanReport) -> Iterator[Entry]:
    view = report.view
    for roots, harms in _exposed(report, lambda risk: risk.strands, lambda one: one.dependent.ref):
        dependents = listing([one.dependent.ref for one in harms], 1)
        others = " and more" if len({one.provider.ref for one in harms}) > 1 else ""
        words = f"{_any_of(roots)} would strand {dependents}, by taking {harms[0].provider.ref}{others}."
        yield Entry(words, (pruneguard_command(view.graph, "plan", roots[0], view.own_namespace),))


def _controllers(attributions: list[Attribution]) -> Iterator[Entry]:
    """One entry for each controller, with its finalizers."""
    finalizers: dict[str, dict[str, None]] = {}
    for one in attributions:
        finalizers.setdefault(_controller_in_words(one), {})[one.finalizer] = None
    return (Entry(f"{who}: {listing(list(names))}") for who, names in finalizers.items())


def _controller_in_words(one: Attribution) -> str:
    if not one.workloads:
        return "Taken to run outside the cluster" if one.is_outside else "Not known"
    return f"{'One of ' if one.is_ambiguous else ''}{listing(one.workloads, 2)} ({one.certainty})"


def _opting_in(report: ScanReport) -> Iterator[Entry]:
    alike: dict[tuple[tuple[str, ...], bool], list[Ref]] = {}
    for one in report.opt_ins:
        alike.setdefault((one.labels, one.is_from_git), []).append(one.namespace)
    for (labels, is_from_git), namespaces in alike.items():
        when = "Once the webhook is installed, this will" if report.registered is False else "This will"
        words = f"{when} {' and '.join(_PURPOSES[label] for label in labels)}."
        words += " Put it in Git too." if is_from_git else ""
        for start in range(0, len(namespaces), NAMESPACES_PER_ENTRY):
            some = namespaces[start : start + NAMESPACES_PER_ENTRY]
            yield Entry(words, kubectl_for_all(report.view.graph, "label", some, "--overwrite", *labels))
