"""What the server asks of a cluster in which nothing happens, by the API server's audit log."""

import json
import time
from collections import Counter
from collections.abc import Iterator

from lab.api import Object
from lab.bench import fleet
from lab.bench.loading import load
from lab.bench.report import InvalidRun, Row
from lab.bench.scale import Scale
from lab.bench.usage import cpu_seconds, wait_until_quiet
from lab.guard import Guard
from lab.lab import Lab
from webhook.cluster.watch import WATCH_SECONDS

TENANTS = 10
# Long enough for each watch to end twice, and to catch whatever runs once a minute.
SECONDS = 2 * WATCH_SECONDS + 20
_RENEWAL = "update leases"
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["pruneguard"]}],
}


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    plane, policy, log = lab.control_plane, lab.sandbox.path("policy.json"), lab.sandbox.path("audit.log")
    policy.write_text(json.dumps(_POLICY))
    plane.stop_controllers()
    load(lab, (recipe(number) for number in range(scale.of(TENANTS)) for recipe in (fleet.org, fleet.team)))
    plane.stop_api_server()
    plane.start_api_server(f"--audit-policy-file={policy}", f"--audit-log-path={log}")

    def requests() -> Counter[str]:
        events = map(json.loads, log.read_text().split("\n")[:-1])
        return Counter(
            "watch" if event["verb"] == "watch" else f"{event['verb']} {_subject(event)}" for event in events
        )

    seconds = scale.of(SECONDS, 5)
    with Guard(lab) as guard:
        wait_until_quiet(guard)
        before, cpu = requests(), cpu_seconds(guard)
        if not before["watch"]:
            raise InvalidRun("the audit log does not show pruneguard's requests")
        time.sleep(seconds)
        made, cpu = requests() - before, cpu_seconds(guard) - cpu
    watches, renewals = made.pop("watch", 0), made.pop(_RENEWAL, 0)
    others = ", ".join(f"{count} {request}" for request, count in made.most_common()) or "no other request"
    yield Row(
        f"an idle cluster, for {seconds} s",
        "watches only: no polling",
        f"{before['watch']} watches open, {watches} opened again, {renewals} renewals of the leader's Lease, "
        f"{others}; {cpu / seconds:.1%} of a core",
        not made,
    )


def _subject(event: Object) -> str:
    return str(event.get("objectRef", {}).get("resource") or event["requestURI"])
