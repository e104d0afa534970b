"""Suggested commands survive a shell, whatever the names in them."""

import subprocess
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from tests.support.worlds.world import CLUSTER, World
from webhook.cli import options
from webhook.deployers.lookup import delete_command
from webhook.formatting.commands import helm, pruneguard_command, suggesting_for, with_cluster
from webhook.formatting.text import printable
from webhook.graph.refs import CLUSTER_ROLE, NAMESPACE, RELEASE, Ref
from webhook.postponed.reports import command_to_finish


@pytest.mark.parametrize("name", ["a b", "$(id)", "it's", "two\nlines", "\x1b[31m", "é;ls"])
def test_a_name_reaches_kubectl_as_one_word(name):
    command = delete_command(World().graph, Ref(CLUSTER_ROLE, "", name))
    script = f'kubectl() {{ printf "%s\\0" "$@"; }}; {command}'
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.split(b"\0")
    assert command.isprintable()
    assert words == [b"delete", b"clusterrole", name.encode(), b""]


def test_a_name_is_never_taken_for_a_flag():
    assert delete_command(World().graph, Ref(CLUSTER_ROLE, "", "--all")) == "kubectl delete clusterrole/--all"


def test_a_kind_gets_its_group_only_where_another_has_the_same_name():
    world = World()
    cluster = world.add(CLUSTER, "a/b")
    assert delete_command(world.graph, cluster) == "kubectl -n a delete cluster b"
    world.add("Cluster.postgresql.cnpg.io", "a/b")
    assert delete_command(world.graph, cluster) == "kubectl -n a delete cluster.cluster.x-k8s.io b"


def test_each_program_is_told_the_cluster_in_its_own_flags():
    graph, release = World().graph, Ref(RELEASE, "a", "b")

    with suggesting_for(Path("my config"), "prod"):
        commands = [
            delete_command(graph, Ref(CLUSTER_ROLE, "", "b")),
            pruneguard_command(graph, "why", release, options.DEFAULT_OWN_NAMESPACE),
            command_to_finish(graph, Ref(NAMESPACE, "", "a"), "Background"),
            helm(release, "rollback"),
            *map(with_cluster, ["flux uninstall", "vendorctl remove"]),
        ]

    assert commands == [
        "kubectl delete clusterrole b --kubeconfig='my config' --context=prod",
        "pruneguard why release/b -n a --kubeconfig='my config' --context=prod",
        "pruneguard teardown namespace/a --kubeconfig='my config' --context=prod",
        "helm -n a --kubeconfig='my config' --kube-context=prod rollback b",
        "flux uninstall --kubeconfig='my config' --context=prod",
        "vendorctl remove",
    ]
    assert helm(release, "status") == "helm -n a status b"


@pytest.mark.parametrize(
    ("given", "carried"),
    [
        ("", ""),
        ("--context prod", " --context=prod"),
        ("--kubeconfig config", " --kubeconfig=config"),
        ("--context prod --kubeconfig config -o json", ""),
    ],
)
def test_a_command_passes_on_the_flags_that_it_was_given_except_in_json(given, carried):
    app = typer.Typer()

    @app.command(cls=options.ClusterCommand)
    def suggest(
        kubeconfig: options.Kubeconfig = None,
        context: options.Context = None,
        output: options.Output = "text",
    ):
        typer.echo(with_cluster("kubectl get pods"))

    assert CliRunner().invoke(app, given).stdout == f"kubectl get pods{carried}\n"


def test_line_breaks_and_terminal_escapes_are_spelled_out():
    assert printable("é\n\x1b[2J") == "é\\n\\x1b[2J"
