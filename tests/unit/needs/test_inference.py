"""Who removes a finalizer is inferred from the cluster as it stands, with no profile and no observation."""

import pytest

from tests.support.worlds.world import DEPLOYMENT, FINALIZER, WIDGET, World, may
from webhook.graph import refs
from webhook.graph.finalizers import is_kubernetes_own, project_of
from webhook.graph.records import Controller, Observation
from webhook.needs.finalizers import Finalizers

KOPF = "kopf.zalando.org/KopfFinalizerMarker"
WIDGETS, EVERYTHING = may("example.com", "widgets"), may("*", "*")
OWNS_WIDGETS = may("example.com", "widgets", "widgets/status", "widgets/finalizers")
SERVICES = may("", "services")


def controllers(world, ref):
    """The certainty, and the names of the workloads, group by group."""
    node = world.graph.get(ref)
    found = Finalizers(world.view()).controllers(node, node.finalizers[0])
    names = " or ".join("+".join(one.ref.name for one in group) for group in found.groups)
    return f"{found.certainty} {names}" if names else "none"


def case(sentence, expected, workloads, finalizer=FINALIZER, manager="manager", kind=WIDGET):
    return pytest.param(expected, workloads, finalizer, manager, kind, id=sentence)


def runs(image, *rules, **container):
    return {"image": image, "rules": list(rules), "container": container}


CASES = [
    case("a rule for the kind, and a finalizer in its domain", "inferred a", {"a": runs("x/a", WIDGETS)}),
    case("no field manager is needed", "inferred a", {"a": runs("x/a", WIDGETS)}, manager=""),
    case("a right alone is a guess", "guessed a", {"a": runs("x/a", WIDGETS)}, "backup.io/keep"),
    case("a wildcard is not even a guess", "none", {"a": runs("x/a", EVERYTHING, command=["/manager"])}),
    case(
        "a wildcard, the project's name and the field manager together",
        "inferred a",
        {"a": runs("example/server", EVERYTHING, command=["/bin/example"])},
        manager="example-server",
    ),
    case(
        "the project's name and a wildcard do not make an absent agent's finalizer the server's",
        "none",
        {"a": runs("example/server", EVERYTHING)},
        manager="node-agent",
    ),
    case(
        "a backup tool that has restored the finalizer does not remove it",
        "none",
        {"velero": runs("velero/velero", EVERYTHING)},
        manager="velero",
    ),
    case(
        "a deployer may update everything",
        "none",
        {"kustomize-controller": runs("flux/kustomize-controller", OWNS_WIDGETS)},
    ),
    case(
        "another project's controller that also writes the kind",
        "guessed queue",
        {"queue": runs("x/queue", OWNS_WIDGETS, may("queue.io", "queues"))},
    ),
    case(
        "but its own finalizer on that kind is its own",
        "inferred queue",
        {"queue": runs("x/queue", WIDGETS, may("queue.io", "queues")), "a": runs("x/a", OWNS_WIDGETS)},
        "queue.io/admitted",
    ),
    case(
        "the field manager picks one of a project's workloads",
        "inferred hook",
        {"main": runs("x/cmd/controller", OWNS_WIDGETS), "hook": runs("x/cmd/webhook", OWNS_WIDGETS)},
        manager="webhook",
    ),
    case(
        "so do the rules for status and finalizers",
        "inferred a",
        {"a": runs("x/a", OWNS_WIDGETS), "dashboard": runs("x/dashboard", WIDGETS)},
    ),
    case(
        "a dashboard is not taken for the controller that has gone",
        "guessed dashboard",
        {"dashboard": runs("example/dashboard", may("example.com", "*"))},
        manager="widget-controller",
    ),
    case(
        "two equal claims stay open",
        "inferred a or b",
        {"a": runs("x/a", WIDGETS), "b": runs("x/b", WIDGETS)},
    ),
    case("a framework's finalizer", "inferred a", {"a": runs("x/a", WIDGETS)}, KOPF, "kopf"),
    case(
        "a framework's finalizer need not be that of the kind's own operator",
        "inferred a or script",
        {"a": runs("x/a", OWNS_WIDGETS), "script": runs("x/script", WIDGETS)},
        KOPF,
        "kopf",
    ),
    case(
        "on a built-in kind, the finalizer's domain leads to the controller",
        "inferred a",
        {"a": runs("x/a", SERVICES, WIDGETS), "b": runs("x/b", SERVICES, command=["/manager"])},
        kind=refs.SERVICE,
    ),
    case(
        "or a field manager that is a program's name",
        "inferred b",
        {"a": runs("x/a", SERVICES), "b": runs("x/balancer", SERVICES)},
        "lb.io/address",
        "balancer",
        refs.SERVICE,
    ),
    case("a right to a built-in kind is no guess", "none", {"a": runs("x/a", SERVICES)}, kind=refs.SERVICE),
]


@pytest.mark.parametrize(("expected", "workloads", "finalizer", "manager", "kind"), CASES)
def test_the_signs_add_up(expected, workloads, finalizer, manager, kind):
    world = World()
    for name, options in workloads.items():
        world.operator(f"ops/{name}", **options)

    assert controllers(world, world.finalized(kind, "tenant/one", finalizer, manager)) == expected


def test_whoever_wrote_the_finalizer_with_the_spec_is_only_the_author():
    world = World()
    world.operator("ops/factory", **runs("x/factory", WIDGETS))
    widget = world.finalized(WIDGET, "tenant/one", "backup.io/keep", "factory")
    assert controllers(world, widget) == "inferred factory"

    world.metadata(widget)["managedFields"][0]["fieldsV1"]["f:spec"] = {".": {}}

    assert controllers(world, world.sync(widget)) == "guessed factory"


@pytest.mark.parametrize("installer", ["release", "Kustomization", "ClusterServiceVersion"])
def test_what_installed_the_crd_has_installed_the_controller(installer):
    world = World()
    csv = world.add(refs.CLUSTER_SERVICE_VERSION, "ops/widgets.v1")
    parts = world.operator("ops/a", image="x/a", owners=[csv])
    world.operator("ops/b", image="x/b")
    widget, crd = world.finalized(WIDGET, "tenant/one"), world.crd(WIDGET)
    assert controllers(world, widget) == "inferred a or b"

    if installer == "ClusterServiceVersion":
        world.mark(crd, "annotations", {"operatorframework.io/installed-alongside-1f": csv.path})
    else:
        getattr(world, installer.lower())("ops/widgets", crd, *parts)

    assert controllers(world, widget) == "inferred a"


def test_an_observation_overrides_the_inference():
    world = World()
    world.operator("ops/a", **runs("x/a", OWNS_WIDGETS))
    seen, *_ = world.operator("ops/b", **runs("x/b", EVERYTHING))
    widget = world.finalized(WIDGET, "tenant/one")
    assert controllers(world, widget) == "inferred a"

    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(seen, "b", "x/b"),)))

    assert controllers(world, widget) == "observed b"


def test_a_delete_that_takes_every_candidate_is_refused_whichever_it_is():
    world = World()
    world.namespace("tenant")
    home = world.namespace("ops", None)
    one, other = (world.operator(f"ops/{name}", image=f"x/{name}") for name in "ab")
    world.finalized(WIDGET, "tenant/one")

    assert world.outcome(home) == "deny"
    assert world.outcome(world.kustomization("flux-system/a", *one)) == "warn"
    assert world.outcome(world.release("ops/both", *one, *other)) == "deny"


def watching(value):
    return {"env": [{"name": "WATCH_NAMESPACE", "value": value}]}


OWN_NAMESPACE = {
    "env": [{"name": "WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]
}
BY_VARIABLE = {"args": ["--watch-namespace", "$(SCOPE)"], "env": [{"name": "SCOPE", "value": "b"}]}


@pytest.mark.parametrize(
    ("first", "second", "namespace", "expected"),
    [
        pytest.param(watching("x"), watching("y, z"), "z", "inferred b", id="a variable"),
        pytest.param(OWN_NAMESPACE, OWN_NAMESPACE, "a", "inferred a", id="its own namespace"),
        pytest.param(watching("x"), watching("y"), "z", "none", id="neither watches it"),
        pytest.param(watching("x"), watching(""), "x", "inferred a+b", id="an empty value means all"),
        pytest.param(watching("x"), watching("team-*"), "y", "inferred b", id="a pattern may match"),
        pytest.param(watching("a"), BY_VARIABLE, "a", "inferred a", id="a flag that names a variable"),
        pytest.param(
            {"args": ["--namespace=x"]}, {"args": ["--namespace", "y"]}, "y", "inferred b", id="a flag"
        ),
        pytest.param({}, {}, "b", "inferred b", id="with no setting, the one beside the object"),
        pytest.param({}, {}, "x", "inferred a+b", id="equal settings do the same work"),
        pytest.param({"args": ["--class=a"]}, {}, "x", "inferred a or b", id="other settings may not"),
    ],
)
def test_an_instance_counts_only_where_it_works(first, second, namespace, expected):
    world = World()
    world.operator("a/a", container=first)
    world.operator("b/b", container=second)

    assert controllers(world, world.finalized(WIDGET, f"{namespace}/one")) == expected


def test_a_lone_controllers_namespace_flag_may_only_say_where_it_runs():
    world = World()
    world.operator("ops/a", container={"args": ["--namespace=ops"]})
    assert controllers(world, world.finalized(WIDGET, "tenant/one")) == "inferred a"


def test_olm_passes_the_watched_namespaces_in_an_annotation():
    world, path = World(), "metadata.annotations['olm.targetNamespaces']"
    variable = {"name": "WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": path}}}
    for name in "ab":
        world.operator(f"ops-{name}/{name}", container={"env": [variable]})
        workload = refs.Ref(DEPLOYMENT, f"ops-{name}", name)
        world.bodies[workload]["spec"]["template"]["metadata"]["annotations"] = {"olm.targetNamespaces": name}
        world.sync(workload)

    assert controllers(world, world.finalized(WIDGET, "b/one")) == "inferred b"


@pytest.mark.parametrize(
    ("name", "project"),
    [
        ("ceph.rook.io/disaster-protection", "rook"),
        ("queue.x-k8s.io", "queue"),
        ("service.k8s.aws/resources", "aws"),
        ("snapshot.storage.k8s.io", "snapshot"),
        ("widgets.acme.co.uk", "acme"),
        ("finalizer.acme", "acme"),
        ("acme/records", "acme"),
    ],
)
def test_the_project_in_a_name(name, project):
    assert project_of(name) == project


@pytest.mark.parametrize(
    ("finalizer", "is_own"),
    [
        ("kubernetes.io/pvc-protection", True),
        ("networking.k8s.io/service-cidr-finalizer", True),
        ("snapshot.storage.kubernetes.io/pvc-as-source-protection", False),
        ("external-provisioner.volume.kubernetes.io/finalizer", False),
    ],
)
def test_the_storage_add_ons_are_not_kubernetes_itself(finalizer, is_own):
    assert is_kubernetes_own(finalizer) == is_own
