"""Streams of reviews, sent by wrk over TLS with keep-alive."""

import base64
import random
import statistics
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from lab.api import Object
from lab.bench.report import InvalidRun
from lab.binaries import binary
from lab.lab import Lab
from lab.reviews import review_of
from lab.sandbox import Child


class Speed(NamedTuple):
    """What wrk has measured in one round."""

    rate: float  # reviews a second
    p50: float  # this and the next two are latencies, in seconds
    p99: float
    slowest: float


def median(rounds: Sequence[Speed]) -> Speed:
    return Speed(*map(statistics.median, zip(*rounds, strict=True)))


def padded(secret: Object, size: int) -> Object:
    """The Secret, with as much data as makes its JSON that many bytes long."""
    room = size - len(msgspec.json.encode(secret | {"data": {"value": ""}}))
    return secret | {"data": {"value": base64.b64encode(random.randbytes(room * 3 // 4)).decode()}}


class Stream:
    """Reviews of deleting these objects, sent over and over. Every answer must be `verdict`."""

    def __init__(self, lab: Lab, objects: Iterable[Object], verdict: Literal["allow", "deny"]) -> None:
        self._lab, self._verdict = lab, verdict
        self._file = lab.sandbox.path("reviews")
        with self._file.open("wb") as file:
            for obj in objects:
                # A denial that is not a dry run would also write an Event.
                review = review_of("DELETE", old=obj, uid=str(uuid.uuid4()), dryRun=verdict == "deny")
                file.write(msgspec.json.encode(review) + b"\n")

    def send(self, url: str, connections: int, seconds: int) -> Speed:
        return self.finish(self.start(url, connections, seconds))

    def start(self, url: str, connections: int, seconds: int) -> Child:
        options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=10s"]
        script = Path(__file__).with_suffix(".lua")
        return self._lab.sandbox.start(
            [binary("wrk"), *options, f"--script={script}", url, "--", self._file, self._verdict]
        )

    def finish(self, wrk: Child) -> Speed:
        result = wrk.wait(120)
        if "result: " not in result.stdout:
            raise InvalidRun(f"wrk failed:\n{result.stdout}{result.stderr}")
        *figures, sample = result.stdout.partition("result: ")[2].split(" ", 6)
        count, failed, *microseconds = map(int, figures)
        if failed or not count:
            raise InvalidRun(
                f"{failed} of {count} reviews did not get {self._verdict}: {sample}{result.args}"
            )
        duration, *latencies = (value / 1e6 for value in microseconds)
        return Speed(count / duration, *latencies)
