"""Plays three incidents, unguarded and then with pruneguard: a stranded cluster, a lost one, a lost disk."""

import sys
import textwrap
import time

from rich.console import Console

from lab import verdicts
from lab.api import Object
from lab.binaries import MissingBinary
from lab.guard import Guard
from lab.lab import CommandFailed, Lab
from lab.scenarios import gitops
from lab.scenarios.cluster_prune import ClusterPrune, cluster_prune
from lab.scenarios.database import (
    database_on,
    disk_claim,
    fill,
    running_pods,
    wait_for_disk,
    wait_until_destroyed,
)
from lab.scenarios.handover import Tenant, rename, wait_until_done
from lab.scenarios.helm.chartparts import without_descriptions
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.standins import everything
from lab.standins.kubelet.node import Kubelet
from lab.standins.metadata import is_deleting, manifest
from lab.standins.provisioner import Provisioner

ORDERS = b"1,204 orders"


class Surprise(Exception):
    """Something other than what the demo says has happened."""


class Screen:
    """The demo's output, with the elapsed time before each step."""

    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, soft_wrap=True)
        self._start = time.monotonic()

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def say(self, text: str, style: str = "") -> None:
        self._console.print(f"{time.monotonic() - self._start:3.0f} s  ", style="dim", end="")
        self._console.print(text, style=style)

    def quote(self, text: str, style: str = "") -> None:
        self._console.print(textwrap.indent(text.rstrip(), " " * 9), style=style)


def main() -> int:
    screen = Screen()
    screen.say("Starting etcd, kube-apiserver and kube-controller-manager. Your own cluster is not touched.")
    try:
        with Lab(crds=without_descriptions(everything.crds())) as lab:
            everything.start(lab)
            screen.say("They are real. Flux, Cluster API, the other operators and the cloud are stand-ins.")
            _unguarded(lab, screen)
            _unguarded_rename(lab, screen)
            _unguarded_claim(lab, screen)
            screen.heading("With pruneguard: the prune")
            screen.say("Starting pruneguard serve.")
            with Guard(lab):
                _guarded(lab, screen)
                _guarded_rename(lab, screen)
                _guarded_claim(lab, screen)
    except (Surprise, TimeoutError, CommandFailed, MissingBinary) as error:
        print(f"The demo failed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _unguarded(lab: Lab, screen: Screen) -> None:
    screen.heading("Without pruneguard: a prune")
    incident = _set_up(lab, screen, None)
    cluster = incident.cluster
    _run(lab, screen, _delete_command(incident))
    screen.say("Flux prunes the Cluster and the Organization at once. The workers start to shut down.")
    wait_until_gone(lab, cluster.kubeconfig)
    screen.say(f"The Organization's Namespace is emptied, and Secret {cluster.name}-kubeconfig goes with it.")
    cluster.release()
    screen.say(f"The MachinePool cannot delete its Nodes: {cluster.wait_until_stranded()}.", "red")
    _expect(is_deleting(live(lab, incident.namespace)), "the Namespace is not terminating")
    _expect(bool(cluster.in_cloud()), "nothing is left in the cloud")
    screen.say("The Namespace stays Terminating, and the cloud keeps running these:", "red")
    screen.quote("\n".join(cluster.in_cloud()), "red")


def _guarded(lab: Lab, screen: Screen) -> None:
    incident = _set_up(lab, screen, "enforce")
    cluster, delete = incident.cluster, _delete_command(incident)
    screen.say("Its Namespace is marked pruneguard.io/mode=enforce.")
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")
    screen.say(f"$ {delete}", "cyan")
    refused = lab.kubectl(*delete.split()[1:], check=False)
    _expect(refused.returncode == 1 and "would strand" in refused.stderr, "the delete was not refused")
    # The warnings before it repeat the text, for clients that hide a denial.
    denial = verdicts.Answer(refused.stderr[refused.stderr.index("Error from server") :])
    screen.quote(denial.denial, "yellow")
    ordered = [command for command in denial.commands if "teardown=ordered" in command]
    _expect(len(ordered) == 1, "the refusal suggests no ordered teardown")
    _run(lab, screen, ordered[0])
    _run(lab, screen, delete)
    cluster.wait_until_draining()
    verdicts.wait_for_event(lab, incident.organization, "DeleteDenied")
    _expect(exists(lab, cluster.kubeconfig), "the kubeconfig has gone")
    _expect(not is_deleting(live(lab, incident.namespace)), "the Namespace is terminating")
    screen.say("The workers shut down. pruneguard holds the Organization, and Flux keeps retrying.")
    cluster.release()
    cluster.wait_until_gone()
    screen.say("The Cluster has gone, so the hold ends by itself.")
    incident.wait_until_gone()
    _expect(not cluster.in_cloud(), f"the cloud still runs {cluster.in_cloud()}")
    screen.say(
        "The Kustomization, Organization and Namespace have gone. Nothing is left in the cloud.", "green"
    )


def _unguarded_rename(lab: Lab, screen: Screen) -> None:
    screen.heading("Without pruneguard: a rename")
    tenant = _rename(lab, screen, "off")
    _expect("Cluster" in tenant.lost(), "the Cluster has survived")
    wait_until_gone(lab, tenant.cluster.cluster)
    screen.say("Flux prunes before the new Kustomization applies. The cluster has been destroyed.", "red")


def _guarded_rename(lab: Lab, screen: Screen) -> None:
    screen.heading("With pruneguard: the rename")
    tenant = _rename(lab, screen, "enforce")
    _expect(not tenant.lost(), f"the rename has lost {tenant.lost()}")
    screen.say("The old Kustomization has gone, and the new one has the same Cluster and Machines.", "green")


def _rename(lab: Lab, screen: Screen, mode: str) -> Tenant:
    tenant = Tenant(lab, mode)
    lab.api.create(tenant.namespace)
    with everything.of(lab).flux.shared("1.8").repository() as repo:
        before, after = rename(repo, tenant.cluster.manifests)
        repo.commit(before)
        tenant.remember()
        screen.say(f"Kustomization old holds Cluster {tenant.cluster.namespace}/{tenant.cluster.name}.")
        screen.say("A commit renames it to new, and changes nothing else.", "cyan")
        old = repo.kustomization("old")
        tenant.cluster.hold()
        repo.commit(after, wait=False)
        if mode == "enforce":
            screen.quote(verdicts.wait_for_event(lab, old, "DeleteDenied")["message"], "yellow")
        wait_until_done(lab, repo, old)
        tenant.cluster.release()
    return tenant


def _unguarded_claim(lab: Lab, screen: Screen) -> None:
    screen.heading("Without pruneguard: a commit drops a claim")
    _, volume = _drop_claim(lab, screen, None)
    wait_until_destroyed(lab, volume)
    screen.say("The provisioner has destroyed the disk with the orders. Git cannot bring them back.", "red")


def _guarded_claim(lab: Lab, screen: Screen) -> None:
    screen.heading("With pruneguard: the dropped claim")
    claim, volume = _drop_claim(lab, screen, "enforce")
    told = verdicts.wait_for_event(lab, claim, "KeptVolumeExists")["message"]
    screen.quote(told, "yellow")
    _run(lab, screen, f"{verdicts.commands_in(told)[0]} --yes")
    running_pods(lab, claim["metadata"]["namespace"])
    _expect(wait_for_disk(lab, claim) == volume, "the claim is not on its old volume")
    _expect(Provisioner.of(lab).read(claim) == ORDERS, "the orders are not back")
    screen.say(f"The database runs on its old disk again, which holds {ORDERS.decode()}.", "green")


def _drop_claim(lab: Lab, screen: Screen, mode: str | None) -> tuple[Object, str]:
    """Returns the claim, which is back on a new disk, and the name of the volume that it had before."""
    Kubelet.of(lab)
    namespace = lab.namespace("shop", mode)
    claim, settings = disk_claim(lab, "data", namespace), manifest("v1/ConfigMap", "settings", namespace)
    app = [settings, claim, database_on(claim)]
    root = gitops.deploy(lab, app)
    volume, _ = fill(lab, claim, ORDERS)
    screen.say(f"Flux deploys a database in {namespace}. Its disk holds {ORDERS.decode()}.")
    screen.say("A bad commit drops the database with its claim, and is reverted.", "cyan")
    gitops.commit(lab, root, [settings])
    wait_until_gone(lab, claim)
    gitops.commit(lab, root, app)
    wait_for_disk(lab, claim)
    running_pods(lab, namespace)
    _expect(not Provisioner.of(lab).read(claim), "the new disk is not empty")
    screen.say("The database runs again, but on a new, empty disk.")
    return claim, volume


def _set_up(lab: Lab, screen: Screen, mode: str | None) -> ClusterPrune:
    incident = cluster_prune(lab, mode)
    cluster, name = incident.cluster, incident.root["metadata"]["name"]
    # Real machines take minutes to shut down. These take until the demo releases them.
    cluster.hold()
    screen.say(
        f"Kustomization {name} holds Organization {name} and Cluster {cluster.namespace}/{cluster.name}."
    )
    return incident


def _delete_command(incident: ClusterPrune) -> str:
    return f"kubectl -n flux-system delete kustomization {incident.root['metadata']['name']} --wait=false"


def _run(lab: Lab, screen: Screen, command: str) -> None:
    screen.say(f"$ {command}", "cyan")
    screen.quote(verdicts.paste(lab, command))


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Surprise(otherwise)


if __name__ == "__main__":
    sys.exit(main())
