"""Reading the files of commits and of the working tree, with commands that write nothing."""

import os
import shutil
import subprocess
from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from webhook.gitops.model import IncompleteClone, MissingProgram, RenderError, UnknownRevision

_ON_DISK = "on disk:"
_DEEPEN = (
    "run `git fetch --unshallow`, or check out with `fetch-depth: 0` (GitHub) or `GIT_DEPTH: 0` (GitLab)"
)


def paths_under(ordered: list[str], folder: str) -> list[str]:
    """Those of the sorted paths that are in a folder, at any depth. The root folder is `.`."""
    if folder == ".":
        return ordered
    # "0" is the character after "/".
    return ordered[bisect_left(ordered, f"{folder}/") : bisect_left(ordered, f"{folder}0")]


class Revision:
    """The paths in one commit, or in the working tree."""

    def __init__(self, commit: str | None) -> None:
        self.commit = commit
        self.blobs: dict[str, str] = {}  # regular files, each with the id that `Repository.read` takes
        self.links: set[str] = set()
        self.submodules: dict[str, str] = {}  # each with its commit

    def add(self, mode: str, object_id: str, path: str) -> None:
        if mode == "120000":
            self.links.add(path)
        elif mode == "160000":
            self.submodules[path] = object_id
        else:
            self.blobs[path] = object_id

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.blobs)

    def __str__(self) -> str:
        return self.commit[:10] if self.commit else "the working tree"


class Repository:
    """A Git repository, read through the `git` program."""

    def __init__(self, inside: Path, *, fetch: bool) -> None:
        """Open the repository around `inside`, a resolved path that need not exist in the working tree."""
        program = shutil.which("git")
        if not program:
            raise MissingProgram("git", "read the repository")
        self._command = [program, "-c", "core.fsmonitor=false"]
        # A Git hook inherits these, and they would count from the wrong folder.
        inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        self._environment = {name: value for name, value in os.environ.items() if name not in inherited}
        if not fetch:
            # A partial clone fetches what it lacks. Git before 2.39.4 knows only the second way to stop it.
            self._environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        self.root = next(folder for folder in (inside, *inside.parents) if folder.is_dir())
        self.root = Path(self._output("rev-parse", "--show-toplevel").removesuffix("\n"))
        self._contents: dict[str, bytes] = {}
        self._reader: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if self._reader:
            with suppress(BrokenPipeError):
                self._reader.communicate()
            self._reader = None

    def commit(self, name: str) -> str:
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if found.returncode == 0 and found.stdout[:1].isalnum():
            return found.stdout.decode().strip()
        if self._is_shallow():
            raise IncompleteClone(f"this shallow clone has no revision {name!r}; {_DEEPEN}")
        raise UnknownRevision(f"unknown revision {name!r}; check its spelling, or fetch it")

    def merge_base(self, base: str, head: str) -> str | None:
        found = self._run("merge-base", base, head)
        if found.returncode and self._is_shallow():
            raise IncompleteClone(f"this shallow clone ends before the base and the head meet; {_DEEPEN}")
        return found.stdout.decode().strip() or None

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """Whether `later` contains `earlier`. False if the repository does not have `earlier`."""
        return self._run("merge-base", "--is-ancestor", "--end-of-options", earlier, later).returncode == 0

    def revision(self, commit: str) -> Revision:
        revision = Revision(commit)
        for entry in self._entries("ls-tree", "-r", commit):
            details, _, path = entry.partition("\t")
            mode, _, object_id = details.split()
            revision.add(mode, object_id, path)
        return revision

    def working_tree(self) -> Revision:
        """What `git add --all` would commit. Files that Git finds unmodified are read from its objects."""
        revision = Revision(None)
        dirty = set(self._entries("ls-files", "--modified", "--others", "--exclude-standard"))
        for entry in self._entries("ls-files", "--stage"):
            details, _, path = entry.partition("\t")
            mode, object_id, _ = details.split()
            if path not in dirty or (mode == "160000" and (self.root / path).is_dir()):
                revision.add(mode, object_id, path)
        for path in dirty:
            file = self.root / path
            if file.is_symlink():
                revision.links.add(path)
            elif file.is_file() and file.resolve() == file:  # No folder above it has become a link.
                revision.blobs[path] = _ON_DISK + path
        return revision

    def read(self, blob: str, path: str) -> bytes:
        if blob not in self._contents:
            try:
                on_disk = blob.startswith(_ON_DISK)
                self._contents[blob] = (self.root / path).read_bytes() if on_disk else self._cat(blob, path)
            except OSError as error:
                raise RenderError(f"cannot read {path}: {error.strerror}") from None
        return self._contents[blob]

    def _cat(self, blob: str, path: str) -> bytes:
        self._reader = self._reader or subprocess.Popen(
            [*self._command, "cat-file", "--batch"],
            cwd=self.root,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._reader.stdin and self._reader.stdout
        self._reader.stdin.write(f"{blob}\n".encode())
        self._reader.stdin.flush()
        header = self._reader.stdout.readline().split()
        if len(header) != 3:
            raise IncompleteClone(f"this clone lacks the content of {path}; clone without `--filter`")
        return self._reader.stdout.read(int(header[2]) + 1)[:-1]

    def _is_shallow(self) -> bool:
        return self._output("rev-parse", "--is-shallow-repository").strip() == "true"

    def _entries(self, command: str, *arguments: str) -> list[str]:
        return self._output(command, "-z", *arguments).split("\0")[:-1]

    def _output(self, *arguments: str) -> str:
        done = self._run(*arguments)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()
            cause = next((line for line in lines if line.startswith("fatal: ")), " ".join(lines))
            raise RenderError(f"git cannot read {self.root}: {cause.removeprefix('fatal: ')}")
        return os.fsdecode(done.stdout)

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        command = [*self._command, *arguments]
        return subprocess.run(command, cwd=self.root, env=self._environment, capture_output=True, check=False)
