"""When a loss refuses a delete, and what accepts it."""

import pytest

from tests.support.worlds.rollouts import list_in
from tests.support.worlds.storage import BUCKET, claim, confirm, protect, serve, volume_of
from tests.support.worlds.world import APPLICATION, FINALIZER, NOW, WIDGET, World, may
from webhook.graph import refs
from webhook.graph.names import CONFIRM_DELETE, MODE, ORDERED, TEARDOWN
from webhook.graph.records import Confirmation, Controller, Observation, Refusal, ReleaseContents, Uninstall
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.planning.preview import preview
from webhook.policy.judge import is_plainly_allowed
from webhook.policy.live_reads import live_reads_for

HOME, DATABASE, DATA = namespace_ref("acme"), Ref(WIDGET, "acme", "db"), Ref(refs.CLAIM, "acme", "data")
OPERATOR = "system:serviceaccount:ops:widgets"
COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"


@pytest.fixture
def world():
    world = World()
    protect(world, world.namespace("acme"))
    claim(world, DATA.path, owners=[world.add(WIDGET, DATABASE.path)])
    return world


def crd_of_widgets(world):
    names = {"kind": "Widget", "plural": "widgets"}
    return world.add(refs.CRD, "widgets.example.com", spec={"group": "example.com", "names": names})


def application(world, member=DATABASE, **options):
    resources = [{"group": "example.com", "kind": "Widget", "namespace": "acme", "name": member.name}]
    return world.add(
        APPLICATION,
        "argocd/db",
        finalizers=["resources-finalizer.argocd.argoproj.io"],
        spec={"destination": {"name": "in-cluster"}},
        status={"resources": resources},
        **options,
    )


def helm_release(world):
    world.release("acme/db", DATABASE)
    return world.add("HelmRelease.helm.toolkit.fluxcd.io", "acme/db", spec={})


ROOTS = {
    "the claim": lambda _: DATA,
    "its volume": lambda _: volume_of(DATA),
    "its owner": lambda _: DATABASE,
    "its Namespace": lambda _: HOME,
    "its owner's CRD": crd_of_widgets,
    "a Kustomization": lambda world: world.kustomization("flux/db", DATABASE),
    "an ordered Kustomization": lambda world: world.mark(
        world.kustomization("flux/db", HOME), "annotations", {TEARDOWN: ORDERED}
    ),
    "an Application": application,
    "a HelmRelease": helm_release,
}


@pytest.mark.parametrize("make_root", ROOTS.values(), ids=ROOTS)
def test_a_loss_refuses_whichever_way_the_delete_comes_until_the_root_is_confirmed(world, make_root):
    root = make_root(world)
    assert not is_plainly_allowed(world.graph, world.catalog, root, world.metadata(root)["uid"])
    assert world.outcome(root) == "deny"

    assert world.outcome(confirm(world, root)) == "allow"


@pytest.mark.parametrize("on", [DATA, DATABASE], ids=["the claim", "what is in between"])
@pytest.mark.parametrize("annotate", [confirm, World.override])
def test_either_annotation_counts_further_down(world, on, annotate):
    annotate(world, on)

    assert world.outcome(HOME) == "allow"


@pytest.mark.parametrize("reason", ["", "  ", "<reason>", "'<Reason>'"])
def test_a_confirmation_needs_a_reason(world, reason):
    assert world.outcome(confirm(world, DATA, reason)) == "deny"


def test_one_confirmation_does_not_cover_another_loss(world):
    other = claim(world, "acme/other")
    confirm(world, DATA)

    assert [loss.node.ref for loss in world.judge(HOME).losses] == [other]


@pytest.mark.parametrize("above", ["its Namespace", "a Kustomization", "a HelmRelease"])
def test_a_confirmation_above_counts_only_once_that_object_is_being_deleted(world, above):
    root = confirm(world, ROOTS[above](world))
    assert world.outcome(DATABASE) == "deny"

    world.start_deleting(root)
    assert world.outcome(DATABASE) == world.outcome(DATA) == "allow"


def test_a_confirmation_keeps_the_safe_order_and_allow_delete_does_not(world):
    world.cluster("acme/prod")
    assert (len(world.judge(HOME).losses), bool(world.judge(HOME).holds)) == (2, True)

    verdict = world.judge(confirm(world, HOME))
    assert (verdict.outcome, verdict.losses) == ("deny", [])

    assert world.outcome(world.override(HOME)) == "allow"


def test_a_record_covers_what_follows_a_confirmed_root_and_nothing_that_was_rescued(world):
    covers, uid = {world.metadata(DATA)["uid"]: DATA}, world.metadata(DATABASE)["uid"]
    world.graph.records.put(Confirmation(DATABASE, uid, "ana", "moved", covers, NOW, CONFIRM_DELETE))
    assert world.outcome(DATA) == "deny"  # the root's delete has not gone through

    world.remove(DATABASE)
    assert world.outcome(DATA, user=COLLECTOR) == "allow"

    world.metadata(DATA)["ownerReferences"] = []
    assert world.outcome(world.sync(DATA)) == "deny"


def test_the_garbage_collector_is_refused_if_nobody_confirmed_the_owners_delete(world):
    world.remove(DATABASE)

    assert world.outcome(DATA, user=COLLECTOR) == "deny"


@pytest.mark.parametrize(
    ("mode", "label", "outcome"),
    [
        ("enforce", "true", "deny"),
        ("audit", "true", "audit deny"),
        ("off", "true", "allow"),
        ("", "true", "allow"),
        ("enforce", "", "warn"),
        ("enforce", "false", "allow"),
        ("off", "", "allow"),
    ],
)
def test_the_label_protects_and_the_mode_decides(world, mode, label, outcome):
    world.mark(protect(world, HOME, label), "labels", {MODE: mode})

    assert world.outcome(DATA) == world.outcome(volume_of(DATA)) == outcome


def test_what_is_orphaned_or_terminating_or_moved_is_not_refused(world):
    assert world.outcome(DATABASE, orphan=True) == "allow"
    moved = world.mark(DATABASE, "annotations", {"clusterctl.cluster.x-k8s.io/delete-for-move": ""})
    assert world.outcome(moved) == "allow"
    assert world.outcome(world.start_deleting(HOME)) == "allow"


@pytest.mark.parametrize("marks", [{}, {"helm.sh/hook": "pre-install"}], ids=["any object", "a hook"])
def test_a_labelled_object_takes_no_shortcut(world, marks):
    keys = protect(world, world.add(refs.SECRET, "acme/keys", annotations=marks))

    assert not is_plainly_allowed(world.graph, world.catalog, keys, "")
    assert world.outcome(keys) == "deny"


def test_a_loss_is_found_among_more_holds_than_a_verdict_keeps(world):
    for number in range(40):
        confirm(world, world.cluster(f"acme/c{number}"))

    verdict = world.judge(HOME)

    assert (verdict.partial, [loss.node.ref for loss in verdict.losses]) == (True, [DATA])


@pytest.mark.parametrize("resource", ["widgets", "widgets/status"])
def test_a_controller_may_replace_its_own_child(world, resource):
    world.operator("ops/widgets", resource=resource)

    assert world.outcome(DATA, user=OPERATOR) == "allow"


NOT_ITS_OWN = {
    "no workload runs as the account": lambda world: world.remove(Ref("Deployment.apps", "ops", "widgets")),
    "it may not update the owner": lambda world: world.remove(Ref(refs.CLUSTER_ROLE, "", "widgets")),
    "the owner is being deleted": lambda world: world.start_deleting(DATABASE),
    "a Kustomization has applied the child": lambda world: world.kustomization("flux/db", DATA),
    "Helm has": lambda world: world.release("acme/db", DATA),
}


STRANGERS = {
    "cluster-admin": ("cluster-admin", may("*", "*")),
    "edit, to which the operator has added its kinds": ("edit", may("example.com", "*")),
    "a role for the kind, but not for its status": ("widget-editor", may("example.com", "widgets")),
}


@pytest.mark.parametrize(("role", "rule"), STRANGERS.values(), ids=STRANGERS)
def test_a_dashboard_that_may_change_the_owner_is_not_its_controller(world, role, rule):
    world.operator("ops/widgets", rules=[may("example.com", "widgets", "widgets/status")])
    account = world.operator("tools/dashboard", image="x/dashboard", rules=[])[1]
    world.bind("of-dashboard", world.add(refs.CLUSTER_ROLE, role, rules=[rule]).name, account)

    assert world.outcome(DATA, user="system:serviceaccount:tools:dashboard") == "deny"
    assert world.outcome(DATA, user=OPERATOR) == "allow"


@pytest.mark.parametrize(("image", "outcome"), [("x/agent", "deny"), ("x/example-operator", "allow")])
def test_a_wildcard_counts_only_for_a_workload_of_the_owners_project(world, image, outcome):
    world.operator("ops/widgets", image=image, rules=[may("*", "*")])

    assert world.outcome(DATA, user=OPERATOR) == outcome


@pytest.mark.parametrize(
    ("resources", "outcome"), [(["widgets", "widgets/status"], "deny"), (["widgets"], "allow")]
)
def test_the_projects_own_dashboard_with_a_wildcard_does_not_outrank_its_operator(world, resources, outcome):
    """Without a status subresource, the rights do not tell the two apart."""
    world.operator("ops/widgets", rules=[may("example.com", *resources)])
    world.operator("tools/dashboard", image="example/server", rules=[may("*", "*")])

    assert world.outcome(DATA, user=OPERATOR) == "allow"
    assert world.outcome(DATA, user="system:serviceaccount:tools:dashboard") == outcome


def test_a_workload_that_was_seen_to_add_the_owners_finalizer_is_its_controller(world):
    workload = world.operator("ops/widgets", image="x/agent", rules=[may("*", "*")])[0]
    world.metadata(DATABASE)["finalizers"] = [FINALIZER]
    world.sync(DATABASE)
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(workload, "widgets", "x/agent"),)))

    assert world.outcome(DATA, user=OPERATOR) == "allow"


@pytest.mark.parametrize(("owners", "outcome"), [([DATABASE], "allow"), ([], "deny")])
def test_the_claim_of_a_stateful_set_is_exempt_only_for_the_operator_above_that(world, owners, outcome):
    world.operator("ops/widgets", rules=[may("example.com", "widgets"), may("apps", "*")])
    data = claim(world, "acme/replica", owners=[world.add("StatefulSet.apps", "acme/db", owners=owners)])

    assert world.outcome(data, user=OPERATOR) == outcome


@pytest.mark.parametrize("depth", [1, 2], ids=["of the claim's composite", "of a nested composite"])
def test_a_resource_that_a_composition_drops_is_protected_without_its_labels(world, depth):
    world.operator("ops/widgets", resource="*")
    serve(world, "XStore.example.com", "composite", namespaced=False)
    serve(world, "Store.example.com", "claim")
    serve(world, BUCKET, "managed", namespaced=False)
    owner = world.add("XStore.example.com", "outer")
    reference = {"apiVersion": "example.com/v1", "kind": "XStore", "name": "outer"}
    world.add("Store.example.com", "acme/store", spec={"resourceRef": reference})
    if depth == 2:
        owner = world.add("XStore.example.com", "inner", owners=[owner])
    bucket = world.add(BUCKET, "logs", owners=[owner], spec={"forProvider": {}})

    assert world.outcome(bucket, user=OPERATOR) == "deny"
    assert world.outcome(confirm(world, bucket), user=OPERATOR) == "allow"


@pytest.mark.parametrize("change", NOT_ITS_OWN.values(), ids=NOT_ITS_OWN)
def test_that_is_no_way_round_for_others(world, change):
    world.operator("ops/widgets")
    change(world)

    assert world.outcome(DATA, user=OPERATOR) == "deny"


def test_a_prune_stays_refused_while_its_entry_is_out_of_the_inventory(world):
    world.operator("ops/widgets")
    root = list_in(world, world.kustomization("ops/db", DATA))
    uid, root_uid = (world.metadata(ref)["uid"] for ref in (DATA, root))
    world.graph.records.put(Refusal(DATA, uid, root, 0, NOW, user=OPERATOR, source_uid=root_uid))

    assert world.outcome(DATA, user=OPERATOR) == "deny"


def test_helm_controller_is_not_the_controller_of_what_a_rollback_drops(world):
    world.operator("flux/helm-controller", image="ghcr.io/fluxcd/helm-controller:v1", rules=[may("*", "*")])
    release = world.release("acme/db", DATABASE, DATA, status="pending-rollback")
    uid = world.graph.get(release).uid
    world.graph.release_contents[release] = ReleaseContents(uid, frozenset({DATABASE}), frozenset())

    assert world.outcome(DATA, user="system:serviceaccount:flux:helm-controller") == "deny"


def test_a_controller_may_not_drop_an_application_that_it_generated(world):
    world.operator("ops/widgets")
    generated = application(world, owners=[world.add(WIDGET, "argocd/set")])

    assert world.outcome(generated, user=OPERATOR) == "deny"


@pytest.fixture
def uninstall(world):
    """A release of the database and a Secret, which `ana` is uninstalling."""
    members = DATABASE, world.add(refs.SECRET, "acme/settings")
    release = world.release("acme/db", *members, status="uninstalling")
    uid = world.graph.get(release).uid
    world.graph.records.put(Uninstall(release, uid, "ana", NOW))
    world.graph.release_contents[release] = ReleaseContents(uid, frozenset(members), frozenset())
    return release, members[1]


def test_every_delete_of_an_uninstall_is_refused_until_its_loss_is_confirmed(world, uninstall):
    release, settings = uninstall
    assert not is_plainly_allowed(world.graph, world.catalog, settings, "")
    assert [world.outcome(ref, user="ana") for ref in (DATABASE, settings)] == ["deny", "deny"]
    assert preview(world.view(), world.graph.get(release)).outcome == "deny"
    assert world.outcome(settings, user="ben") == "allow"

    confirm(world, DATA)

    assert [world.outcome(ref, user="ana") for ref in (DATABASE, settings)] == ["allow", "allow"]
    assert preview(world.view(), world.graph.get(release)).outcome == "allow"


def test_an_annotation_that_the_release_record_does_not_bear_out_stops_no_uninstall(world, uninstall):
    release, settings = uninstall
    contents = world.graph.release_contents[release]
    world.graph.release_contents[release] = contents._replace(members=frozenset({settings}))

    assert world.outcome(settings, user="ana") == "allow"


def test_the_webhook_gets_the_release_records_of_a_protected_object_from_any_namespace(world):
    world.release("flux/db", DATABASE)
    assert linked_namespaces(world.graph, world.catalog).providers == {"flux"}

    protect(world, HOME, "")
    assert linked_namespaces(world.graph, world.catalog).providers == set()


def test_a_refusal_is_confirmed_by_reading_its_chain_its_volume_and_its_labels(world):
    reads = live_reads_for(world.judge(world.kustomization("flux/db", DATABASE)))

    assert reads.refs >= {DATABASE, DATA, volume_of(DATA), HOME}


def test_a_protected_namespace_is_searched_for_a_claim_that_was_just_bound(world):
    world.remove(DATA)

    assert (refs.CLAIM, "acme") in live_reads_for(world.judge(HOME)).scopes
