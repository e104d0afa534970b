"""The arguments and help of `pruneguard restore`."""

from typing import Annotated

import typer

from webhook.cli import options


def restore(
    target: Annotated[
        list[str],
        typer.Argument(
            metavar="pvc/NAME|ns/NAME|pv/NAME",
            help="A claim, all the claims of a namespace, or one of several kept volumes.",
        ),
    ],
    namespace: options.Namespace = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Restore without asking.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="When to stop waiting.")] = 600,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Give a deleted claim its kept volume back.

    It shows what it will do, and asks. It creates the claim and its Namespace if they are missing. If the
    claim is on a new volume by now, it restarts the Pods, swaps the volumes and keeps the newer one too.
    It needs no server. If it is interrupted, nothing is lost: run it again.

    \b
    Examples:
      pruneguard restore pvc/data -n shop
      pruneguard restore ns/shop --yes
    """
    from webhook.cli.restore.dialogue import restore_volumes

    source = options.Source(kubeconfig, context, namespace, None, options.DEFAULT_OWN_NAMESPACE)
    restore_volumes(source, target, yes=yes, timeout=timeout)
