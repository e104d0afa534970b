"""Sees pruneguard's verdicts as a user does: in the API server's answers, in Events and in a shell."""

import os
import re
import shlex
import sys
from dataclasses import dataclass

from lab.api import ApiError, Object, Propagation, address
from lab.binaries import binary
from lab.guard import EXECUTABLE
from lab.lab import CommandFailed, Lab
from lab.standins.metadata import is_deleting
from lab.wait import wait_for

UNCHECKED = "pruneguard let this through unchecked"
_DENIED = re.compile(
    r'admission webhook "[\w.]*(?:delete|protect)\.pruneguard\.io" denied the request:\s*(.*)', re.DOTALL
)

# A command stands indented on a line of its own. Helm logs each such line between double quotes.
_COMMAND = re.compile(r'  ((?:kubectl|helm|flux|pruneguard) .*?)"?$', re.MULTILINE)
# A shell would only split this into words. It is started directly, so that the tests can fork it.
_PLAIN_LINE = re.compile(r"pruneguard [\w ./=:,'-]+")
_IN_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"


@dataclass(frozen=True)
class Answer:
    """What a client gets back from a delete: pruneguard's denial, if any, and the warnings."""

    denial: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        return "deny" if self.denial else "warn" if self.warnings else "allow"

    @property
    def only_warns_of_loss(self) -> bool:
        """Whether the delete is admitted, with no other warning than the one line on what it destroys."""
        return not self.denial and [line.startswith("this destroys ") for line in self.warnings] == [True]

    @property
    def text(self) -> str:
        """What the user reads, on one line."""
        return " ".join((self.denial or " ".join(self.warnings)).split())

    @property
    def commands(self) -> list[str]:
        return commands_in(self.denial)


def delete(
    lab: Lab, obj: Object, *, dry_run: bool = False, propagation: Propagation = "Background"
) -> Answer:
    """Delete an object that exists. Any failure but pruneguard's denial is an error."""
    try:
        if not lab.api.delete(*address(obj), dry_run=dry_run, propagation=propagation):
            raise LookupError(f"{address(obj)} does not exist")
    except ApiError as error:
        denied = _DENIED.search(error.message)
        if error.code != 403 or not denied:
            raise
        return Answer(denied[1], tuple(lab.api.warnings))
    return Answer("", tuple(lab.api.warnings))


def ask(lab: Lab, obj: Object, *, propagation: Propagation = "Background") -> Answer:
    """Delete as `--dry-run=server` does, so that the object stays."""
    return delete(lab, obj, dry_run=True, propagation=propagation)


def fails_closed(lab: Lab, obj: Object) -> bool:
    """Whether a dry run is refused because a webhook that protects does not answer."""
    try:
        ask(lab, obj)
    except ApiError as error:
        # The URL that the client is shown must not hold the secret of the other routes.
        if not re.search(r'failed calling webhook "\w+\.protect\.pruneguard\.io".*/protect\?', error.message):
            raise
        return True
    return False


def judged(lab: Lab, obj: Object) -> Answer:
    """Ask until pruneguard gives a verdict. On a busy machine, a review may run out of time first."""

    def answer() -> Answer | None:
        given = ask(lab, obj)
        return None if UNCHECKED in given.text else given

    return wait_for(answer, f"a verdict on {address(obj)}")


def wait_for_verdict(lab: Lab, obj: Object, verdict: str, timeout: float = 20) -> Answer:
    """Ask until the verdict is `allow`, `warn` or `deny`: watches and registrations take a moment."""
    answers = []

    def is_given() -> bool:
        answers.append(ask(lab, obj))
        return answers[-1].verdict == verdict

    try:
        wait_for(is_given, f"the verdict {verdict} on {address(obj)}", timeout)
    except TimeoutError as error:
        raise TimeoutError(f"{error}, and last got {answers[-1].verdict}: {answers[-1].text}") from None
    return answers[-1]


def events(lab: Lab, obj: Object, reason: str) -> list[Object]:
    """pruneguard's Events on an object, in whichever namespace it had to put them."""
    _, name, namespace = address(obj)
    fields = f"source=pruneguard,reason={reason},involvedObject.kind={obj['kind']},involvedObject.name={name}"
    # They are beside the object while its Namespace lives. To list all of a lab's Events is slow.
    home = namespace or "default"
    if (found := lab.api.get("Namespace", home)) and not is_deleting(found):
        return lab.api.list("v1/Event", home, fields=fields)
    # An Event in another namespace than its object names that object's namespace only in its message.
    return [
        event
        for event in lab.api.list("v1/Event", fields=fields)
        if event["metadata"]["namespace"] == namespace or f" {namespace}/{name}" in event["message"]
    ]


def wait_for_event(lab: Lab, obj: Object, reason: str) -> Object:
    return wait_for(lambda: events(lab, obj, reason), f"a {reason} Event on {address(obj)}")[0]


def commands_in(output: str) -> list[str]:
    """The commands that a message suggests, each once."""
    return list(dict.fromkeys(_COMMAND.findall(output)))


def paste(lab: Lab, command: str, *, helm: int = 4, typed: str | None = None) -> str:
    """Run a line in a shell that has the lab's kubectl, Helm, flux and pruneguard, and return its output.

    With `typed`, the shell has a terminal, on which that is typed.
    """
    programs = [binary("kubectl"), EXECUTABLE]
    if "helm" in command or "pruneguard teardown" in command:  # the demo does without Helm
        programs.append(binary(f"helm{helm}"))
    if command.startswith("flux "):
        programs.append(binary("flux"))
    path = os.pathsep.join([*(str(program.parent) for program in programs), os.defpath])
    words = ["/bin/sh", "-c", command]
    if typed is not None:
        words = [sys.executable, "-c", _IN_TERMINAL, *words]
    elif _PLAIN_LINE.fullmatch(command):
        words = [str(EXECUTABLE), *shlex.split(command)[1:]]
    result = lab.sandbox.start(words, env={"PATH": path}, stdin=typed).wait(120)
    if result.returncode:
        raise CommandFailed(result)
    return result.stdout
