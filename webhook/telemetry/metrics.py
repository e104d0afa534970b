"""Defines every Prometheus metric. Label values come from fixed sets, never from a request or an object."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

REVIEWS = Counter("pruneguard_reviews", "Admission reviews answered.", ["webhook", "verdict"])
REVIEW_SECONDS = Histogram(
    "pruneguard_review_seconds",
    "Time taken to answer a review.",
    ["webhook"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 1, 2, 3),
)
UNJUDGED = Counter("pruneguard_unjudged_reviews", "Reviews answered without a verdict.", ["cause"])
UNCONFIRMED = Counter("pruneguard_unconfirmed_refusals", "Refusals from memory, as the live reads were slow.")
UNVERIFIED = Counter("pruneguard_unverified_reviews", "Reviews without the registered path's secret.")
BAD_REQUESTS = Counter("pruneguard_bad_requests", "Requests that were not reviews.", ["code"])
READY = Gauge("pruneguard_ready", "1 once the index is complete.")
LEADER = Gauge("pruneguard_leader", "1 on the replica that leads.")
OBJECTS = Gauge("pruneguard_indexed_objects", "Objects in the graph.")
UNREAD_KINDS = Gauge("pruneguard_unread_kinds", "Served kinds that cannot be listed.")
STALE_KINDS = Gauge("pruneguard_stale_kinds", "Served kinds that no watch follows.", ["essential"])
WATCH_FAILURES = Counter("pruneguard_watch_failures", "Watches that failed, and had to list again.")
BAD_PROFILES = Gauge("pruneguard_bad_profiles", "Files in the profiles folder that do not load.")
DEFERRED = Gauge("pruneguard_deferred_deletes", "Deferred deletes that wait.", ["state"])
DEFERRALS_ENDED = Counter("pruneguard_deferrals_ended", "Deferred deletes that ended.", ["outcome"])
PENDING = Gauge("pruneguard_pending_deletes", "Deployers' refused deletes that are not done yet.", ["state"])
PENDING_ENDED = Counter("pruneguard_pending_deletes_ended", "Pending deletes that ended.", ["outcome"])
UNREADABLE_RECORDS = Gauge("pruneguard_unreadable_records", "Stored records that cannot be read.")
AWAITED_CONFIRMATIONS = Gauge("pruneguard_awaited_confirmations", "Deletions that wait for a confirmation.")
MASS_PRUNES = Gauge("pruneguard_mass_prunes", "Roots whose mass prune waits for a confirmation or a revert.")
STANDING_CONFIRMATIONS = Gauge("pruneguard_standing_confirmations", "Confirmations that never expire.")
LOST_LABELS = Gauge("pruneguard_lost_labels", "Modes and protect labels that have gone in the last day.")
FORGOTTEN_PRUNES = Gauge("pruneguard_forgotten_prunes", "Objects whose denied prune Flux has forgotten.")
STRANDED = Gauge("pruneguard_stranded_objects", "Objects that cannot finish being deleted.", ["state"])
KEPT_VOLUMES = Gauge("pruneguard_kept_volumes", "Volumes of deleted claims that are kept.", ["state"])
KEPT_BYTES = Gauge("pruneguard_kept_volume_bytes", "The capacity of the kept volumes.")
LOOP_FAILURES = Counter("pruneguard_loop_failures", "Passes of a background loop that failed.", ["loop"])
REGISTERED = Gauge("pruneguard_registered", "1 on the leader while both webhook configurations exist.")
CERTIFICATE_EXPIRY = Gauge(
    "pruneguard_certificate_expiry_timestamp_seconds", "When the certificate that is being served expires."
)
SWEPT = Counter("pruneguard_swept_objects", "Hooks, leftovers of hooks and Leases removed.", ["type"])
SKIPPED_RELEASE_RECORDS = Counter(
    "pruneguard_skipped_release_records", "Helm records that could not be read."
)
