"""Suggested commands survive a shell, whatever the names in them."""

import subprocess

import pytest

from tests.support.worlds.world import CLUSTER, World
from webhook.deployers.lookup import delete_command
from webhook.formatting.text import printable
from webhook.graph.refs import CLUSTER_ROLE, Ref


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


def test_line_breaks_and_terminal_escapes_are_spelled_out():
    assert printable("é\n\x1b[2J") == "é\\n\\x1b[2J"
