"""The audit log as PolicyReports, the format that Policy Reporter shows."""

from collections import Counter, defaultdict

from webhook.audit.log import AuditOutcome, current_entries, stored_log
from webhook.graph.fields import Json
from webhook.graph.graph import Graph
from webhook.graph.records import AuditEntry
from webhook.graph.refs import namespace_ref

SOURCE = "pruneguard"
# The result and severity of each outcome. In that format, `skip` stands for an exception to a policy.
_RESULTS: dict[str, tuple[str, str]] = {
    AuditOutcome.WOULD_REFUSE: ("fail", "high"),
    AuditOutcome.DENIED: ("fail", "medium"),
    AuditOutcome.OVERRIDDEN: ("skip", "medium"),
    AuditOutcome.HOOK_FINDING: ("warn", "low"),
    AuditOutcome.LOST: ("warn", "high"),
    AuditOutcome.EXEMPTED: ("skip", "info"),
    AuditOutcome.LABEL_LOST: ("fail", "high"),
}
_POLICIES = {AuditOutcome.HOOK_FINDING: "hooks", AuditOutcome.LABEL_LOST: "labels"}


def reports_by_namespace(graph: Graph, now: float) -> dict[str, Json]:
    """The `results` and `summary` of each PolicyReport, by namespace. The key "" is the ClusterPolicyReport.

    That one also has the entries of namespaces that are terminating or gone, where no report can be created.
    """
    results = defaultdict(list)
    for outcome in AuditOutcome:
        for entry in current_entries(stored_log(graph, outcome), now):
            namespace = graph.get(namespace_ref(entry.target.namespace))
            home = namespace.ref.name if namespace and not namespace.deleting else ""
            results[home].append(_result(graph, outcome, entry))
    return {home: {"results": found, "summary": _summary(found)} for home, found in results.items()}


def _result(graph: Graph, outcome: AuditOutcome, entry: AuditEntry) -> Json:
    target, (result, severity) = entry.target, _RESULTS[outcome]
    served = graph.kinds.get(target.kind)
    resource = {
        "apiVersion": served.api_version if served else "",
        "kind": target.short_kind,
        "namespace": target.namespace,
        "name": target.name,
    }
    return {
        "source": SOURCE,
        "category": "Safe deletes",
        "policy": _POLICIES.get(outcome, "deletes"),
        "rule": outcome.value,
        "result": result,
        "severity": severity,
        "message": entry.message,
        "resources": [{field: value for field, value in resource.items() if value}],
        "timestamp": {"seconds": int(entry.last_at), "nanos": 0},
        "properties": {"count": str(entry.count)} | ({"user": entry.user} if entry.user else {}),
    }


def _summary(results: list[Json]) -> Json:
    counts = Counter(one["result"] for one in results)
    return {result: counts[result] for result in ("pass", "fail", "warn", "error", "skip")}
