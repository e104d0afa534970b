"""The arguments and help of `pruneguard lint`."""

from typing import Annotated, Literal

import typer

from webhook.cli.options import Profiles


def lint(
    paths: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.")
    ],
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NS", help="For objects that name none. [inferred from references]"
        ),
    ] = None,
    output: Annotated[
        Literal["text", "json", "sarif"], typer.Option("--output", "-o", help="How to report.")
    ] = "text",
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Leave out a rule. Repeat it, or use commas.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Leave out files or folders, as in .gitignore. Repeat it."),
    ] = None,
    fail_on: Annotated[
        Literal["warning", "error"], typer.Option(help="The least severity that gives exit status 1.")
    ] = "warning",
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Accept input that has no Kubernetes objects.")
    ] = False,
    profiles: Profiles = None,
) -> None:
    """Check manifests for hooks that cannot run, and uninstalls that cannot finish.

    It needs no cluster. All the input is one release, unless two files define an object differently.

    \b
    Examples:
      helm template web ./chart -n shop --include-crds | pruneguard lint -n shop -
      kustomize build overlays/prod | pruneguard lint -
      pruneguard lint rendered/ --ignore hook-no-ttl --fail-on error
      pruneguard lint rendered/ -o sarif > lint.sarif

    Exit status: 0 nothing found; 1 a finding; 2 bad usage or bad input.
    """
    from webhook.cli import own_profiles
    from webhook.cli.exits import BAD_INPUT, FINDING, BadInput, fail
    from webhook.cli.lint import collect as lint_input
    from webhook.cli.lint import output as lint_output
    from webhook.lint.report import check_release

    try:
        ignored = lint_input.known_rules(ignore or [])
        lint_input.check_namespace(namespace)
        catalog = own_profiles.load_catalog(profiles)
        releases = lint_input.read_releases(
            paths, lint_input.exclusions(exclude or []), allow_empty=allow_empty
        )
    except BadInput as error:
        fail(error, BAD_INPUT)
    reports = [check_release(release, catalog, namespace or "", ignored) for release in releases]
    match output:
        case "text":
            lint_output.print_text(reports)
        case "json":
            lint_output.print_as_json(reports)
        case "sarif":
            lint_output.print_as_sarif(reports)
    severities = {finding.severity for report in reports for finding in report.findings}
    if "error" in severities or (severities and fail_on == "warning"):
        raise typer.Exit(FINDING)
