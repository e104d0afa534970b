"""Reading commits, the working tree and their merge, with commands that write nothing to the repository."""

import os
import shutil
import subprocess
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from webhook.diff.render.model import IncompleteClone, MissingProgram, RenderError, UnknownRevision
from webhook.formatting.text import listing

_ON_DISK = "on disk:"
_LOG = ("log", "--no-show-signature", "--no-patch", "--encoding=UTF-8")
_DEEPEN = (
    "run `git fetch --unshallow`, or check out with `fetch-depth: 0` (GitHub) or `GIT_DEPTH: 0` (GitLab)"
)


def paths_under(ordered: list[str], folder: str) -> list[str]:
    """Those of the sorted paths that are in a folder, at any depth. The root folder is `.`."""
    if folder == ".":
        return ordered
    # "0" is the character after "/".
    return ordered[bisect_left(ordered, f"{folder}/") : bisect_left(ordered, f"{folder}0")]


class Message(NamedTuple):
    """A commit's message."""

    commit: str
    text: str
    trailers: str  # one on each line, as Git reads them


class GitRevision:
    """The paths in one commit, in the working tree, or in the merge of either into another commit."""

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

    @cached_property
    def folders(self) -> set[str]:
        """All that have a file in them, at any depth. The root is `.`."""
        own = {path.rpartition("/")[0] for path in self.blobs}
        return {str(each) for folder in map(PurePosixPath, own) for each in (folder, *folder.parents)}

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

    @cached_property
    def origin(self) -> str:
        """The URL of the remote `origin`, or ""."""
        return os.fsdecode(self._run("config", "remote.origin.url").stdout).strip()

    def messages(self, base: str, head: str) -> list[Message]:
        """Those of the commits that `head` has and `base` lacks."""
        fields = self._entries(*_LOG, "--format=%H%x00%B%x00%(trailers:only,unfold)", f"{base}..{head}", "--")
        return list(map(Message, fields[::3], fields[1::3], fields[2::3]))

    def history(self, commit: str, path: str, lines: str = "") -> list[str]:
        """The commits that changed a file, newest first. With `lines`, only where such a line changed.

        Empty if the clone lacks what that takes.
        """
        only = [f"-G{lines}"] if lines else []
        done = self._run(*_LOG, "--follow", "--format=%H", *only, commit, "--", f":(literal){path}")
        return [] if done.returncode else done.stdout.decode().split()

    def before_changes(self, commit: str, paths: Iterable[str], count: int) -> list[str]:
        """The first parents of the latest commits that changed one of these paths, newest first."""
        literal = (f":(literal){path}" for path in paths)
        done = self._run(
            *_LOG, "--first-parent", f"--max-count={count}", "--format=%P", commit, "--", *literal
        )
        return [line.split()[0] for line in done.stdout.decode().splitlines() if line]

    def merged(self, base: str, head: str | None) -> GitRevision:
        """The result of merging `head`, or else the working tree, into `base`."""
        with self._scratch_store():
            source = head or self._commit_working_tree()
            done = self._run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, source)
            tree, *conflicts = os.fsdecode(done.stdout).removesuffix("\0").split("\0")
            if not tree:
                cause = done.stderr.decode(errors="replace").partition("\n")[0]
                raise RenderError(f"git cannot merge the change, for which it must be 2.38 or later: {cause}")
            if done.returncode:
                where = f" in {listing(conflicts)}" if conflicts else ""
                raise RenderError(f"the change conflicts with its base{where}; merge or rebase it first")
            revision = self.revision(tree)
            stored = {
                blob for commit in (base, head or "HEAD") for blob in self.revision(commit).blobs.values()
            }
            for path, blob in revision.blobs.items():
                if blob not in stored:
                    self.read(blob, path)
        revision.commit = head
        return revision

    @contextmanager
    def _scratch_store(self) -> Iterator[None]:
        """Meanwhile, Git writes its objects and its index to a temporary folder."""
        objects, index = (
            self.root / self._output("rev-parse", "--git-path", name).removesuffix("\n")
            for name in ("objects", "index")
        )
        ordinary = self._environment
        with tempfile.TemporaryDirectory(prefix="pruneguard-") as folder:
            Path(folder, "info").mkdir()
            Path(folder, "info", "alternates").write_bytes(bytes(objects))
            with suppress(FileNotFoundError):
                shutil.copy2(index, folder)
            self.close()
            self._environment = ordinary | {
                "GIT_OBJECT_DIRECTORY": folder,
                "GIT_INDEX_FILE": f"{folder}/index",
            }
            try:
                yield
            finally:
                self.close()
                self._environment = ordinary

    def _commit_working_tree(self) -> str:
        self._output("-c", "core.splitIndex=false", "add", "--all")
        tree = self._output("write-tree").strip()
        author = ("-c", "user.name=pruneguard", "-c", "user.email=pruneguard@invalid")
        return self._output(*author, "commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "diff", tree).strip()

    def revision(self, commit: str) -> GitRevision:
        revision = GitRevision(commit)
        for entry in self._entries("ls-tree", "-r", commit):
            details, _, path = entry.partition("\t")
            mode, _, object_id = details.split()
            revision.add(mode, object_id, path)
        return revision

    def working_tree(self) -> GitRevision:
        """What `git add --all` would commit. Files that Git finds unmodified are read from its objects."""
        revision = GitRevision(None)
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
