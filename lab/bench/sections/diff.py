"""What `pruneguard diff` takes for a commit to one app, beside `flux-local diff ks`. It needs no cluster."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from lab.bench.report import TIMES, InvalidRun, Row, ratio
from lab.bench.repository import ENTRY, generate
from lab.bench.scale import Scale
from lab.binaries import binary
from lab.guard import EXECUTABLE

KUSTOMIZATIONS = 100
ROUNDS = 3
# For a commit that removes the app or not: what it does, and what each program has to print.
_COMMITS = {
    False: ("changes one app's image", "No delete was found", "tag: 1.0.1"),
    True: ("removes one app and its claim", "loses 1 for good", "-kind: PersistentVolumeClaim"),
}


def measure(scale: Scale) -> Iterator[Row]:
    small, rounds = scale.of(KUSTOMIZATIONS, 3), scale.of(ROUNDS)
    ours: list[str | Path] = [EXECUTABLE, "diff", ENTRY, "--base", "HEAD~"]
    theirs: list[str | Path] = [
        binary("flux-local"),
        "diff",
        "ks",
        "-A",
        "--path",
        ENTRY,
        "--branch-orig",
        "HEAD~",
    ]
    for remove, (words, our_answer, their_answer) in _COMMITS.items():
        with tempfile.TemporaryDirectory(prefix="pruneguard-bench-") as name:
            times = {}
            for count in (small, 10 * small):
                # Patches would slow flux-local most, as it starts kustomize for each Kustomization.
                generate(Path(name, str(count)), count, remove=remove, patches=False)
                times[count] = median(timed(ours, Path(name, str(count)), our_answer) for _ in range(rounds))
            rival = timed(theirs, Path(name, str(small)), their_answer)
        subject = f"`pruneguard diff` of a commit that {words}, among {small:,} Kustomizations"
        yield from speed_rows(subject, times, "flux-local diff ks", rival)


def speed_rows(subject: str, times: dict[int, float], rival: str, rival_seconds: float) -> Iterator[Row]:
    """`times` has pruneguard's seconds by the size of the repository. The rival ran on the smaller one."""
    (_, in_small), (large, in_large) = sorted(times.items())
    yield Row(
        subject,
        f"at least 10 {TIMES} as fast as `{rival}`",
        f"{in_small:.2f} s: {ratio(rival_seconds, in_small)} as fast ({rival_seconds:.1f} s)",
        rival_seconds >= 10 * in_small,
    )
    yield Row(
        f"the same among {large:,}",
        f"at most 10 {TIMES} the time",
        f"{in_large:.2f} s: {ratio(in_large, in_small)}",
        in_large <= 10 * in_small,
    )


def timed(command: Sequence[str | Path], repository: Path, answer: str) -> float:
    """The seconds that a command takes. Its caches are kept beside the repository."""
    folders = [str(binary(tool).parent) for tool in ("kustomize", "flux", "helm4")]
    environment = os.environ | {"PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
    environment["XDG_CACHE_HOME"] = str(repository.with_name("cache"))
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=repository, env=environment, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - started
    if answer not in done.stdout:
        raise InvalidRun(
            f"{command[0]} did not print {answer!r}:\n{done.stdout[-1000:]}{done.stderr[-1000:]}"
        )
    return seconds
