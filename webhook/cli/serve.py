"""`pruneguard serve`. Its flags stay text here: `Settings` checks them, together with the variables."""

from typing import Annotated, Any

import typer


def _flag(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, show_default=False)


Text = str | None


def serve(
    context: typer.Context,
    kubeconfig: Annotated[
        Text, _flag("FILE", "Else $KUBECONFIG, ~/.kube/config, or the Pod's account.")
    ] = None,
    listen: Annotated[Text, _flag("HOST:PORT", "Where to serve HTTPS. [0.0.0.0:8443]")] = None,
    namespace: Annotated[Text, _flag("NS", "pruneguard's own namespace. [pruneguard-system]")] = None,
    audit_only: Annotated[
        bool | None, typer.Option("--audit-only", help="Treat enforce as audit: report, and change nothing.")
    ] = None,
    profiles: Annotated[Text, _flag("DIR", "A folder of your own profiles; changes are taken up.")] = None,
    register_url: Annotated[
        Text, _flag("URL", "Outside the cluster: create the namespace and both webhook configurations.")
    ] = None,
    failure_policy: Annotated[
        Text, _flag("Ignore|Fail", "For a delete that is not judged in time. [Ignore]")
    ] = None,
    review_seconds: Annotated[Text, _flag("N", "The time for one review. [2]")] = None,
    watch_seconds: Annotated[Text, _flag("N", "The life of one watch connection. [90]")] = None,
    shutdown_seconds: Annotated[Text, _flag("N", "How long to go on serving after SIGTERM. [0]")] = None,
    lease_seconds: Annotated[Text, _flag("N", "When a silent leader counts as gone. [15]")] = None,
    defer: Annotated[
        bool | None, typer.Option(help="Postpone what an uninstall deletes too early, or deny it. [defer]")
    ] = None,
    defer_only_enforced: Annotated[
        bool | None,
        typer.Option(
            "--defer-only-enforced", help="Defer nothing in a namespace that is not set to enforce."
        ),
    ] = None,
    defer_warn_seconds: Annotated[Text, _flag("N", "When a deferred delete is overdue. [600]")] = None,
    defer_limit_seconds: Annotated[Text, _flag("N", "When a deferred delete is given up. [86400]")] = None,
    hook_ttl_seconds: Annotated[Text, _flag("N", "The TTL for hook Jobs that have none. [604800]")] = None,
    hook_deadline_seconds: Annotated[Text, _flag("N", "The deadline for delete-hook Jobs. [1800]")] = None,
    keep_volumes_seconds: Annotated[
        Text, _flag("N", "How long a deleted claim's volume is kept; 0 keeps none. [604800]")
    ] = None,
    policy_reports: Annotated[
        bool | None, typer.Option(help="Publish the audit log as PolicyReports. [policy-reports]")
    ] = None,
    owner_config_map: Annotated[Text, _flag("NAME", "What pruneguard stores goes when this does.")] = None,
    external_certificate: Annotated[
        bool | None,
        typer.Option("--external-certificate", help="Serve Secret pruneguard-tls as cert-manager keeps it."),
    ] = None,
    ca_secret: Annotated[Text, _flag("NAME", "A TLS Secret with your own CA, to sign with.")] = None,
) -> None:
    """Run the admission webhook.

    Each flag is also a variable: --audit-only is PRUNEGUARD_AUDIT_ONLY.

    \b
    Examples:
      pruneguard serve --audit-only
      pruneguard serve --listen 127.0.0.1:8443 --register-url https://127.0.0.1:8443
    """
    if problem := _run({name: value for name, value in context.params.items() if value is not None}):
        from webhook.cli.exits import BAD_INPUT, fail

        fail(" ".join(problem.split()), BAD_INPUT)


def _run(flags: dict[str, Any]) -> str:
    """Run the server until it is stopped. Returns what kept it from running, or ""."""
    from pydantic import ValidationError

    from webhook.runtime.settings import Settings

    try:
        settings = Settings(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        name = "".join(map(str, first["loc"][:1]))
        source = f"--{name.replace('_', '-')}" if name in flags else f"PRUNEGUARD_{name.upper()}"
        problem = first["msg"].removeprefix("Value error, ")
        return f"{source}: {problem}" if name else problem

    import uvloop

    from webhook.cluster.errors import ClusterError
    from webhook.profiles.loading import BadProfile
    from webhook.server.listener import CannotListen
    from webhook.server.process import run

    try:
        uvloop.run(run(settings))
    except (BadProfile, CannotListen, ClusterError) as error:
        return str(error)
    return ""
