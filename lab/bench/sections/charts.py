"""What `pruneguard diff` takes for one changed release, beside `flux-local diff hr`, with a warm cache."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from lab.bench.report import Row
from lab.bench.repository import ENTRY, change_service, generate
from lab.bench.scale import Scale
from lab.bench.sections.diff import speed_rows, timed
from lab.binaries import binary
from lab.charts import ChartServer
from lab.guard import EXECUTABLE

RELEASES = 100
ROUNDS = 5
_WORKLOAD = """apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  template:
    spec:
      containers:
        - name: app
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
"""
# The commit's new tag drops the claim, so only a program that has rendered both revisions can answer.
_CLAIM = """{{- if eq .Values.image.tag "1.0.0" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-cache
{{- end }}
"""


def measure(scale: Scale) -> Iterator[Row]:
    small, rounds = scale.of(RELEASES, 3), scale.of(ROUNDS)
    ours: list[str | Path] = [EXECUTABLE, "diff", ENTRY, "--base", "HEAD~", "--fetch"]
    theirs: list[str | Path] = [binary("flux-local"), "diff", "hr", "-A", "--path", ENTRY]
    with ChartServer() as server, tempfile.TemporaryDirectory(prefix="pruneguard-bench-") as name:
        server.publish("app", "1.0.0", {"templates/app.yaml": _WORKLOAD, "templates/claim.yaml": _CLAIM})
        times, folders = {}, {count: Path(name, str(count)) for count in (small, 10 * small)}
        for count, folder in folders.items():
            generate(folder, count + 1, patches=False, index=server.url)
            _, *warm = (timed(ours, folder, "loses 1 for good") for _ in range(rounds + 1))
            times[count] = median(warm)
        rival = timed([*theirs, "--branch-orig", "HEAD~"], folders[small], "-kind: PersistentVolumeClaim")
        change_service(folders[small])
        server.requests.clear()
        plain = median(timed(ours, folders[small], "deletes nothing") for _ in range(rounds))
    subject = f"`pruneguard diff` of a commit that drops a claim from one release's chart, among {small:,}"
    yield from speed_rows(subject, times, "flux-local diff hr", rival)
    yield Row(
        f"a commit that reaches no chart, among {small:,}",
        "fetches nothing, and is faster than that",
        f"{plain:.2f} s, {len(server.requests)} requests",
        plain < times[small] and not server.requests,
    )
