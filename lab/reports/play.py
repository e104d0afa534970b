"""Plays the user of a report: takes its steps, follows a refusal's advice, and judges how it ends."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from lab import verdicts
from lab.api import Object, address
from lab.flux.tree import documents
from lab.lab import MODE_LABEL, CommandFailed, Lab, Result
from lab.reports.stage import Stage
from lab.scenarios.database import fill
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import live
from lab.standins.metadata import is_deleting
from lab.standins.provisioner import Provisioner
from lab.wait import wait_for

LABELS = {
    "unguarded": {},
    "enforce": {MODE_LABEL: "enforce"},
    "protect": {MODE_LABEL: "enforce", "pruneguard.io/protect": "true"},
}
# After the last step, what is wanted is watched for one of these. What should go gets three.
PATIENCE_SECONDS = 25
_ATTEMPTS = 4
_REFUSAL = re.compile(r'pruneguard\.io\\?" denied the request|If it is meant|If this is a mistake')
_GOES_BACK = re.compile(r"helm .*rollback")
_DOES_NOT_GO_ON = re.compile(
    r"helm .*(rollback|--no-hooks)|allow-delete|pruneguard (cancel|plan|why|status|restore)"
)


class Ending(StrEnum):
    CLEAN = "clean"
    ADVISED = "clean after advice"
    REFUSED = "refused"
    RESTORED = "restored"
    BAD = "BAD"
    BROKEN = "BROKEN REBUILD"


class Refused(Exception):
    """pruneguard has refused a step that would have destroyed something wanted, so the user stops."""


@dataclass(frozen=True)
class Report:
    """`story` sets the stage, yields once while pruneguard starts, and then takes the user's steps."""

    source: str  # as `owner/repository#number`, on GitHub
    story: Callable[["Play"], Iterator[None]]
    alone: bool = False  # it disturbs the whole cluster, so it is played after the others


class Play(Stage):
    """One report under one set of `LABELS`."""

    def __init__(self, lab: Lab, report: Report, variant: str) -> None:
        super().__init__(lab, report.story.__name__.replace("_", "-")[:24].strip("-"))
        self.report, self.variant = report, variant
        self.transcript: list[str] = []
        self.ending, self.problems = Ending.CLEAN, list[str]()
        self._story = report.story(self)
        self._wanted: list[Object] = []
        self._data: list[tuple[Object, bytes]] = []
        self._expected: dict[str, Callable[[], object]] = {}

    # What a story says of its ending.

    def wants(self, *objects: Object) -> None:
        """These must stay, with their UIDs. From now on the user takes a refusal for an answer."""
        self._wanted += [live(self.lab, obj) for obj in objects]

    def wants_data(self, claim: Object) -> None:
        """Like `wants`, for what is on a claim's disk. `pruneguard restore` may bring that back."""
        _, data = fill(self.lab, claim)
        self._data.append((live(self.lab, claim), data))

    def expects(self, problem: str, is_fine: Callable[[], object]) -> None:
        self._expected[problem] = is_fine

    def expects_gone(self, *objects: Object) -> None:
        def expect(obj: Object) -> None:
            self.expects(f"{_named(obj)} is left", lambda: not self.lab.api.get(*address(obj)))

        for obj in objects:
            expect(obj)

    # The user's steps.

    def delete(self, *objects: Object) -> None:
        """`kubectl delete -f`, which sends each delete in turn and goes on after an error."""
        command = ("delete", "--wait=false", "--ignore-not-found", "-f", "-")
        self.step(lambda: self.lab.kubectl(*command, input=documents(objects), check=False))

    def uninstall(self, release: Release) -> None:
        self.must(lambda: release.uninstall("--timeout=30s", "--ignore-not-found", check=False))

    def upgrade(self, release: Release, manifests: list[Object]) -> None:
        self.must(lambda: release.upgrade(manifests, "--timeout=30s", check=False))

    def wait_until_gone(self, obj: Object) -> None:
        """Give an object time to go before the next step, which is taken in any case."""
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not self.lab.api.get(*address(obj)), "it to go", PATIENCE_SECONDS)

    def must(self, command: Callable[[], Result]) -> None:
        """A `step` that has to succeed in the end."""
        if (result := self.step(command)).returncode:
            self.problems.append(f"{result.args[1]} fails: {result.stderr.strip().splitlines()[-1][:120]}")

    def step(self, command: Callable[[], Result]) -> Result:
        """Run a command. After a refusal, paste the advice and repeat it, but never use an override."""
        for _ in range(_ATTEMPTS):
            result = command()
            self.transcript.append(f"$ {' '.join(result.args[1:])}\n{result.stdout}{result.stderr}")
            if not (result.returncode and _REFUSAL.search(result.stderr)):
                break
            if self._wanted or self._data:
                if not all(map(self._paste, filter(_GOES_BACK.match, verdicts.commands_in(result.stderr)))):
                    self.problems.append("the advised way back fails")
                raise Refused
            self.ending = Ending.ADVISED
            self._follow(result.stderr)
            time.sleep(3)
        return result

    # What the run calls.

    def set_up(self) -> None:
        next(self._story)
        for name in self.namespaces:
            labels = {"metadata": {"labels": LABELS[self.variant]}}
            self.lab.api.patch("Namespace", name, None, labels, manager="pruneguard")

    def play(self) -> None:
        with self.cleanup:
            try:
                next(self._story, None)
            except Refused:
                self.ending, self._expected = Ending.REFUSED, {}
            if self._wanted or self._data:
                time.sleep(PATIENCE_SECONDS)
            elif not self._expected and not self.transcript:
                raise ValueError("the story takes no step, and says nothing of its ending")
            if self._unmet(PATIENCE_SECONDS) and self.variant != "unguarded":
                if not (self._wanted or self._data):
                    self._follow("\n".join(self.events()))
                self._unmet(2 * PATIENCE_SECONDS)
            self.problems += [*self._unmet(0), *self._leaks(), *self._losses()]
            self.ending = Ending.BAD if self.problems else self.ending

    def events(self) -> list[str]:
        """The messages of pruneguard's Events on this play's objects."""
        events = self.lab.api.list("v1/Event", fields="source=pruneguard")
        names = (self.name, *self.namespaces)
        return [event["message"] for event in events if any(name in str(event) for name in names)]

    def _unmet(self, seconds: float) -> list[str]:
        deadline = time.monotonic() + seconds
        while not all(is_fine() for is_fine in self._expected.values()) and time.monotonic() < deadline:
            time.sleep(1)
        return [problem for problem, is_fine in self._expected.items() if not is_fine()]

    def _leaks(self) -> Iterator[str]:
        for operator in self.operators:
            for uid, made_for in list(operator.made.items()):
                if (self.lab.api.get(*made_for) or {}).get("metadata", {}).get("uid") != uid:
                    yield f"{made_for[1]} went without its clean-up"

    def _losses(self) -> Iterator[str]:
        yield from (f"{_named(obj)} is lost" for obj in self._wanted if not self._is_intact(obj))
        for claim, data in self._data:
            if not self._is_intact(claim) and not self._restore(claim, data):
                yield f"the data of {_named(claim)} is lost"

    def _is_intact(self, obj: Object) -> bool:
        now = self.lab.api.get(*address(obj))
        return bool(now and now["metadata"]["uid"] == obj["metadata"]["uid"] and not is_deleting(now))

    def _restore(self, claim: Object, data: bytes) -> bool:
        _, name, namespace = address(claim)
        command = f"pruneguard restore pvc/{name} -n {namespace} --yes --timeout 60"
        self.ending = Ending.RESTORED
        is_back = self.variant != "unguarded" and self._paste(command)
        return is_back and Provisioner.of(self.lab).read(claim) == data

    def _follow(self, advice: str) -> None:
        for command in verdicts.commands_in(advice):
            if not _DOES_NOT_GO_ON.search(command):
                self.ending = Ending.ADVISED
                self._paste(f"{command} --timeout=40s" if command.startswith("kubectl delete") else command)

    def _paste(self, command: str) -> bool:
        typed = "y\nit is meant\n" if re.match("pruneguard (confirm|teardown)", command) else None
        self.transcript.append(f"$ {command}")
        try:
            self.transcript.append(verdicts.paste(self.lab, command, helm=3, typed=typed))
        except (CommandFailed, TimeoutError) as error:
            self.transcript.append(str(error))
            return False
        return True


def _named(obj: Object) -> str:
    return f"{obj['kind']} {obj['metadata']['name']}"
