"""Runs a container's command as far as that makes sense without its image.

`kubectl`, and a shell script that calls it, run for real under the Pod's token; the script finds no other
program on its PATH, and a command that is not found succeeds. Anything else is not run: it succeeds unless it
ends in `false` or `exit N`. This is no sandbox, so give the lab only manifests that you have read.
"""

import re
import shlex
import shutil
from pathlib import PurePosixPath

from lab.binaries import binary
from lab.standins.kubelet.container import Container

_SHELLS = {"sh", "ash", "bash", "dash"}
_PRELUDE = "command_not_found_handle() { return 0; }\n"


def run_command(container: Container, command: list[str]) -> int:
    script = _as_script(command)
    if re.search(r"\bkubectl\b", script):
        folder = container.lab.sandbox.path("bin")
        folder.mkdir()
        (folder / "kubectl").symlink_to(binary("kubectl"))
        bash = shutil.which("bash") or "/bin/bash"
        return container.run([bash, "--norc", "-c", _PRELUDE + script], {"PATH": str(folder)})
    if ending := re.search(r"(?:^|[;\n])\s*(?:false|exit (\d+))\s*$", script):
        return int(ending[1] or 1)
    return 0


def _as_script(command: list[str]) -> str:
    if not command:
        return ""
    program, *args = PurePosixPath(command[0]).name, *command[1:]
    if program not in _SHELLS:
        return shlex.join([program, *args]) if program in ("kubectl", "false") else ""
    flags = "".join(word for word in args if re.fullmatch(r"-[a-z]+", word))
    script = next((word for word in args if not word.startswith("-")), "")
    return ("set -e\n" if "e" in flags else "") + script if "c" in flags else ""
