"""The commands in the walk-through print what it shows. tests/e2e/shipped covers its install step."""

import re

from lab import verdicts
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.release import fixed_namespace
from tests.support.paths import ROOT

VERDICT_IN_MODE = {"audit": "warn", "enforce": "deny"}


def transcript():
    """Each command of the page's `console` blocks, with the lines that are shown under it."""
    page = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8")
    blocks = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    for step in re.split(r"(?m)^\$ ", blocks)[1:]:
        command, *shown = step.splitlines()
        yield command, [line for line in shown if line != "..."]


def test_each_command_prints_what_the_page_shows(lab, guard):
    cluster = WorkloadCluster(lab, fixed_namespace(lab, "acme", None), provider="hetzner").create()

    for command, shown in transcript():
        printed = verdicts.paste(lab, f"{command} 2>&1 || test $? = 1")

        assert [line for line in shown if line not in printed.splitlines()] == [], printed
        if mode := command.partition("pruneguard.io/mode=")[2]:
            verdicts.wait_for_verdict(lab, cluster.certificates[0], VERDICT_IN_MODE[mode])

    assert (lab.api.get("Namespace", "acme"), cluster.in_cloud()) == (None, [])
