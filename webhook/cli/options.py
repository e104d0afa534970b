"""The options that several commands share. `--help` imports this module, so it imports little itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from webhook.cli.completion import complete_namespace, complete_target

DEFAULT_OWN_NAMESPACE = "pruneguard-system"  # repeats `webhook.graph.names`, which `--help` does not load


Target = Annotated[
    list[str],
    typer.Argument(
        metavar="KIND/NAME",
        help="As kubectl takes it: ns/x, ks/x, clusters.cluster.x-k8s.io/x or KIND NAME. "
        "release/NAME is a Helm release.",
        autocompletion=complete_target,
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NS",
        help="The object's namespace; by default the context's.",
        autocompletion=complete_namespace,
    ),
]
OnlyNamespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NS",
        help="Only this one; by default all.",
        autocompletion=complete_namespace,
    ),
]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="By default $KUBECONFIG, then ~/.kube/config.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context to use.")]
Profiles = Annotated[
    Path | None,
    typer.Option(metavar="DIR", envvar="PRUNEGUARD_PROFILES", help="A folder of your own profiles."),
]
OwnNamespace = Annotated[
    str,
    typer.Option("--pruneguard-namespace", metavar="NS", help="Where pruneguard is installed, if it is."),
]
Output = Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format of the report.")]


class ClusterCommand(TyperCommand):
    """A command whose suggestions carry its own `--kubeconfig` and `--context`, except in JSON and SARIF."""

    def invoke(self, ctx: Any) -> Any:
        from webhook.formatting.commands import suggesting_for

        given = {} if ctx.params.get("output") in ("json", "sarif") else ctx.params
        with suggesting_for(given.get("kubeconfig"), given.get("context")):
            return super().invoke(ctx)


@dataclass(frozen=True)
class Source:
    """Which cluster a command reads, and how: the values of the shared options."""

    kubeconfig: Path | None
    context: str | None
    namespace: str | None  # from `--namespace`
    profiles: Path | None
    own_namespace: str  # where pruneguard is installed
