"""Runs a scan, and prints it in the chosen format."""

import typer
import yaml

from webhook.cli.exits import BAD_INPUT, FINDING, run_or_exit
from webhook.cli.options import Source
from webhook.cli.restore.listing import kept_row
from webhook.cli.scan.collect import ScanReport, collect_scan
from webhook.cli.scan.progress import showing_progress
from webhook.cli.scan.text import markdown_lines, show_text
from webhook.cli.status.confirmations import standing
from webhook.cli.terminal import Terminal, cause_json, loss_json, print_json, ref_json, refs_json
from webhook.diagnosis.scan.finalizers import inferred_profile
from webhook.diagnosis.scan.opt_in import Exposure
from webhook.diagnosis.scan.roots import Risk
from webhook.formatting.commands import kubectl
from webhook.graph.fields import Json
from webhook.needs.losses import Loss
from webhook.policy.holds import Hold


def report(source: Source, output: str, show_all: bool) -> int:
    """Scan the cluster, print the report, and return the exit status."""
    found = _collect(source)
    if output == "json":
        print_json(as_json(found))
    elif output == "markdown":
        typer.echo("\n".join(markdown_lines(found, show_all=show_all)))
    else:
        show_text(Terminal(), found, show_all=show_all)
    return FINDING if found.has_findings else BAD_INPUT if found.partial else 0


def profile(source: Source) -> int:
    """Print a profile for the controllers that are inferred, and return the exit status."""
    found = _collect(source)
    typer.echo("# The controllers that `pruneguard scan` has inferred. Check each before you rely on it.")
    typer.echo(yaml.safe_dump(inferred_profile(found.scan.finalizers), sort_keys=False), nl=False)
    Terminal(stderr=True).partial(found.partial)
    return BAD_INPUT if found.partial else 0


def _collect(source: Source) -> ScanReport:
    async def collect() -> ScanReport:
        with showing_progress(Terminal(stderr=True).console) as progress:
            return await collect_scan(source, progress)

    return run_or_exit(collect())


def as_json(found: ScanReport) -> Json:
    scan, graph = found.scan, found.view.graph
    return {
        "registered": found.registered,
        "objects": len(graph),
        "stuck": [cause_json(cause) for cause in scan.stuck],
        "deadBackends": [cause_json(cause) for cause in scan.dead_backends],
        "roots": [_risk_json(scan.exposure, risk) for risk in scan.risks],
        "standingConfirmations": [row.fields for row in standing(found.view, found.namespace)],
        "keptVolumes": [kept_row(one).fields for one in found.kept],
        "wouldHang": [cause_json(cause) for cause in scan.would_hang],
        "mistyped": [
            {
                "object": ref_json(ref),
                "key": typo.key,
                "value": typo.value,
                "message": typo.describe(),
                "repairs": [repair._asdict()],
            }
            for ref, typo, repair in found.mistyped
        ],
        "leftovers": [one.row.fields for one in found.leftovers],
        "finalizers": [
            {
                "finalizer": one.finalizer,
                "kind": one.kind,
                "count": len(one.objects),
                "controllers": refs_json(one.workloads),
                "certainty": one.certainty,
                "ambiguous": one.is_ambiguous,
                "outsideCluster": one.is_outside,
                "signs": one.signs,
            }
            for one in scan.finalizers
        ],
        "optIn": [
            {
                "namespace": one.namespace.name,
                "labels": dict(label.split("=") for label in one.labels),
                "fromGit": one.is_from_git,
                "command": kubectl(graph, "label", one.namespace, "--overwrite", *one.labels),
            }
            for one in found.opt_ins
        ],
        "partial": found.partial,
    }


def _risk_json(exposure: Exposure, risk: Risk) -> Json:
    def judged(harm: Hold | Loss) -> Json:
        return {"mode": exposure.mode_of(harm), "exposed": exposure.is_exposed(risk, harm)}

    return {
        "root": ref_json(risk.root),
        "loses": [loss_json(one) | judged(one) for one in risk.destroys],
        "strands": [
            {"dependent": ref_json(one.dependent.ref), "provider": ref_json(one.provider.ref)} | judged(one)
            for one in risk.strands
        ],
    }
