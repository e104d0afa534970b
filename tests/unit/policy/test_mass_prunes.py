"""The mass-prune limit on plain data: what counts, and what becomes of a Kustomization's prunes."""

import itertools

import pytest
from prometheus_client import REGISTRY

from tests.support.worlds import argocd, rollouts
from tests.support.worlds.flux_rig import FLUX_ACCOUNT, FLUX_FINALIZER, ROOT, FluxRig
from tests.support.worlds.rig import HOME, in_loop
from tests.support.worlds.world import APPLICATION, DEPLOYMENT, KUSTOMIZATION, NOW, World, inventory_entry
from webhook.cluster.errors import ApiError
from webhook.controllers.mass_prunes import ROUND_SECONDS, report_and_tidy
from webhook.graph import refs
from webhook.graph.confirmation_scope import scoped_annotations
from webhook.graph.names import CONFIRM_DELETE, MODE, Mode
from webhook.graph.records import Cancellation, PruneTally
from webhook.needs.index import Needs
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.policy.mass_prunes.rounds import Round
from webhook.policy.mass_prunes.size import size_of_prune

SOURCE = "GitRepository.source.toolkit.fluxcd.io"
DATABASE, CUSTOM = "Cluster.postgresql.cnpg.io", "Server.example.com"
FROM_GIT = {"sourceRef": {"kind": "GitRepository", "name": "fleet"}}


def size(world, root, pruned):
    return size_of_prune(Needs(world.view()), world.graph.get(root), world.graph.find(pruned))


def workloads(world, count, namespace="shop", mode="enforce"):
    world.namespace(namespace, mode)
    return [world.add(DEPLOYMENT, f"{namespace}/app-{number:02}") for number in range(count)]


@pytest.mark.parametrize(
    ("pruned", "own", "meets_limit"),
    [(9, 9, False), (10, 10, True), (10, 19, True), (10, 20, False), (11, 20, True), (3, 12, False)],
)
def test_the_limit_is_ten_workloads_that_are_more_than_half(pruned, own, meets_limit):
    world = World()
    apps = workloads(world, own)

    assert size(world, world.kustomization("flux/root", *apps), apps[:pruned]).meets_limit == meets_limit


def test_a_workload_counts_once_through_any_cascade_and_only_if_it_is_enforced():
    world = World()
    inside, nested = workloads(world, 4), workloads(world, 3, "blog")
    pruned = [
        refs.namespace_ref("shop"),
        inside[0],
        world.kustomization("flux/blog", *nested),
        world.kustomization("flux/orphans", *workloads(world, 2, "kept"), prune=False),
        *workloads(world, 2, "audited", "audit"),
        *workloads(world, 2, "unlabelled", None),
    ]

    assert size(world, world.kustomization("flux/root", *pruned, *workloads(world, 1, "stays")), pruned) == (
        7,
        8,
    )


def test_a_helm_release_counts_with_the_workloads_of_its_release():
    world = World()
    world.release("shop/web", *workloads(world, 3))
    installer = world.add(refs.HELM_RELEASE, "shop/web", spec={})

    assert size(world, world.kustomization("flux/root", installer), [installer]) == (3, 3)


@pytest.mark.parametrize(
    ("kind", "owns", "count"),
    [
        pytest.param(CUSTOM, ["StatefulSet.apps", refs.POD], 1, id="its StatefulSet counts in its place"),
        pytest.param(CUSTOM, ["PodSet.example.com", refs.POD], 1, id="it runs Pods"),
        pytest.param(DATABASE, [], 1, id="it is irreplaceable"),
        pytest.param(DATABASE, [refs.POD], 1, id="it is both"),
        pytest.param(CUSTOM, [refs.SECRET], 0, id="not one that only configures something"),
    ],
)
def test_a_custom_resource_counts_as_one_workload(kind, owns, count):
    world = World()
    world.namespace("shop")
    resource = owner = world.add(kind, "shop/db")
    for one in owns:
        owner = world.add(one, "shop/db", owners=[owner])

    assert size(world, world.kustomization("flux/root", resource), [resource]) == (count, count)


def test_what_no_deployer_has_applied_does_not_make_a_namespace_count_for_more():
    world = World()
    workloads(world, 1)
    world.add("Backup.longhorn.io", "shop/nightly")
    shop = refs.namespace_ref("shop")

    assert size(world, world.kustomization("flux/root", shop), [shop]) == (1, 1)


def test_once_force_is_seen_at_work_its_deletes_of_that_kind_are_not_counted():
    world = World()
    apps = workloads(world, 12, "flux")
    root = rollouts.applied(world, "root", *apps, force=True)
    world.graph.records.put(
        PruneTally(root, world.metadata(root)["uid"], NOW, Mode.ENFORCE, 12, has_refused=True)
    )
    assert world.outcome(apps[1], user=FLUX_ACCOUNT) == "deny"

    rollouts.fail_to_replace(world, root, apps[0])

    assert world.outcome(apps[1], user=FLUX_ACCOUNT) == "allow"


def test_workloads_in_another_cluster_count_by_what_their_root_lists():
    world = World()
    far = workloads(world, 3, "far", None)
    world.remove(*far)
    world.namespace("hub")
    remote = {"kubeConfig": {"secretRef": {"name": "far"}}}
    listed = {"inventory": {"entries": [*map(inventory_entry, far)]}}
    spoke = {"spec": {"destination": {"name": "far"}}, "status": {"resources": [*map(argocd.entry, far)]}}
    roots = [
        world.add(KUSTOMIZATION, "hub/prunes", spec={"prune": True, **remote}, status=listed),
        world.add(KUSTOMIZATION, "hub/orphans", spec={"prune": False, **remote}, status=listed),
        world.add(
            APPLICATION, "hub/cascades", finalizers=["resources-finalizer.argocd.argoproj.io"], **spoke
        ),
        world.add(APPLICATION, "hub/orphans", **spoke),
        world.add(refs.HELM_RELEASE, "hub/unlisted", spec=remote, status={"history": [{"name": "one"}]}),
    ]
    root = world.kustomization("hub/root", *roots)

    assert [size(world, root, [one]).taken for one in roots] == [3, 0, 3, 0, 1]


@pytest.mark.parametrize(("dropped", "outcome"), [(3, "allow"), (10, "deny")])
def test_an_application_is_judged_by_what_it_says_that_it_will_prune(dropped, outcome):
    world = World()
    settings, apps = world.add(refs.CONFIG_MAP, "shop/settings"), workloads(world, 12)
    argocd.syncing(world, argocd.app(world, "shop", has=apps[dropped:], drops=[settings, *apps[:dropped]]))

    assert {world.outcome(ref, user=argocd.ARGO_CD) for ref in (settings, *apps[:dropped])} == {outcome}
    assert world.outcome(apps[0], user="admin") == "allow"


@pytest.mark.parametrize(("mode", "is_linked"), [("enforce", True), (None, False)])
def test_the_deletes_beside_a_source_that_its_reader_could_prune_are_reviewed(mode, is_linked):
    world = World()
    world.kustomization(
        "flux/root", world.add(SOURCE, "flux/fleet"), *workloads(world, 1, mode=mode), **FROM_GIT
    )

    assert ("flux" in linked_namespaces(world.graph, world.catalog).providers) == is_linked


class Fleet(FluxRig):
    """`ROOT` has applied apps, each a list of objects. Two replicas take turns at the reviews."""

    async def deploy(self, count, *kinds, mode="enforce", also=()):
        shop = self.declare(refs.NAMESPACE, "shop", labels={MODE: mode})
        self.world.add(refs.NAMESPACE, "shop", labels={MODE: mode})
        del self.manifests[shop]
        kinds = (DEPLOYMENT, *kinds)
        self.apps = [[self.declare(kind, f"shop/app-{one:02}") for kind in kinds] for one in range(count)]
        self.keep(self.apps, *also)
        await self.restart()
        await self.run(1)
        return self

    def keep(self, apps, *others):
        self.commit(root=[*itertools.chain(*apps), *others])

    def intact(self):
        return sum(all(map(self.is_live, app)) for app in self.apps)

    async def restart(self, **settings):
        self.replicas = [(await FluxRig.restart(self, **settings)).context for _ in range(2)]
        self.turns = itertools.cycle(self.replicas)
        return self

    async def catch_up(self):
        await super().catch_up()
        for replica in getattr(self, "replicas", ())[:1] if self._delivered != self.seen_by_other else ():
            self.seen_by_other = self._delivered
            await replica.cache.load()
            await replica.store.refresh()

    seen_by_other = None

    async def review(self, route, review, **options):
        leader, self.context = self.context, next(self.turns)
        try:
            return await super().review(route, review, **options)
        finally:
            self.context = leader

    def reasons(self):
        return [message for _, _, reason, message in self.events if reason == "DeletePending"]

    def tallies(self):
        return list(self.context.graph.records.all(PruneTally))


both_versions = pytest.mark.parametrize("version", ["1.8", "1.9"])


async def held(version, count=12, *kinds):
    rig = await Fleet(version).deploy(count, *kinds)
    rig.keep([])
    await rig.run(3)
    return rig


@pytest.mark.parametrize(
    ("version", "kinds", "lost"),
    [
        pytest.param("1.8", (refs.SECRET,), 2, id="the first two workloads go"),
        pytest.param("1.9", (refs.CLAIM,), 0, id="a claim is never among the first"),
        pytest.param("1.9", ("Ingress.networking.k8s.io",), 2, id="what goes before workloads counts too"),
    ],
)
@in_loop
async def test_an_empty_commit_is_held_across_a_restart_and_a_revert_cancels_it(version, kinds, lost):
    rig = await held(version, 10, *kinds)
    await rig.restart()
    rig.now += 10 * ROUND_SECONDS
    await report_and_tidy(rig.context, {rig.uid(ROOT)})
    await rig.run(2)

    assert rig.intact() == 10 - lost
    assert any(said == "MassPruneHeld" and " of its 10 workloads" in text for _, _, said, text in rig.events)

    uids = {ref: rig.uid(ref) for app in rig.apps for ref in app if rig.exists(ref)}
    rig.keep(rig.apps)
    await rig.run()
    await report_and_tidy(rig.context, set())

    assert (rig.intact(), rig.records("refusal"), rig.tallies()) == (10, {}, [])
    assert uids == {ref: rig.uid(ref) for ref in uids}


@in_loop
async def test_two_replicas_whose_watches_are_behind_let_two_go_between_them():
    rig = await Fleet("1.9").deploy(12)

    admitted = [await rig.delete(app[0], FLUX_ACCOUNT) for app in rig.apps]

    assert admitted == [True] * 2 + [False] * 10


@both_versions
@in_loop
async def test_a_confirmation_covers_only_the_prunes_that_it_names(version):
    rig = await Fleet(version).deploy(24)
    rig.keep(rig.apps[:11])
    await rig.run(3)
    assert rig.intact() == 22
    uids = [rig.uid(ROOT), *(one["uid"] for one in rig.records("refusal").values())]
    rig.world.mark(ROOT, "annotations", scoped_annotations("closed", uids, "2100-01-01T00:00:00Z"))
    await rig.run(3)
    assert rig.intact() == 11

    rig.now += 2 * ROUND_SECONDS
    await report_and_tidy(rig.context, set())
    rig.keep([])
    await rig.run(3)

    assert rig.intact() == 9


@in_loop
async def test_a_confirmation_by_hand_lets_all_go_with_no_refusal():
    rig = await Fleet("1.9").deploy(12)
    rig.world.mark(ROOT, "annotations", {CONFIRM_DELETE: "previews"})
    rig.keep([])
    await rig.run(1)

    assert (rig.intact(), rig.denials) == (0, [])


@pytest.mark.parametrize(
    ("version", "own", "removed", "refusals"),
    [("1.9", 12, 2, 0), ("1.8", 12, 3, 4), ("1.9", 12, 3, 4), ("1.9", 9, 9, 0)],
)
@in_loop
async def test_a_prune_below_the_limit_ends_by_itself(version, own, removed, refusals):
    rig = await Fleet(version).deploy(own, refs.CONFIG_MAP)
    rig.keep(rig.apps[removed:])
    await rig.run(3)

    assert sum(rig.exists(ref) for app in rig.apps for ref in app) == 2 * (own - removed)
    assert (len(rig.denials), rig.records("refusal"), rig.reasons()) == (refusals, {}, [])
    assert rig.ready(ROOT) == "ReconciliationSucceeded"


@in_loop
async def test_the_rest_goes_once_a_revert_has_left_only_a_few():
    rig = await held("1.9")
    rig.keep(rig.apps[3:])
    await rig.run(10)

    assert [app for app in rig.apps if rig.exists(app[0])] == rig.apps[3:]


@in_loop
async def test_the_workloads_of_a_wrong_branch_do_not_make_the_prune_a_small_one():
    rig = await Fleet("1.9").deploy(12)
    rig.keep([], *(rig.declare(DEPLOYMENT, f"shop/other-{number}") for number in range(13)))
    await rig.run(3)

    assert rig.intact() == 10


@in_loop
async def test_cancelling_the_deletes_one_by_one_releases_none_of_the_others():
    rig = await held("1.9")
    for refusal in rig.context.graph.records.all_pending()[:5]:
        await rig.context.store.save(
            Cancellation(refusal.target, refusal.uid, ROOT, "cancelled", "", rig.now)
        )
        await rig.context.store.drop(refusal)
    await rig.run(7)

    assert rig.intact() == 10


@both_versions
@in_loop
async def test_a_root_with_many_workloads_is_renamed_unaided(version):
    rig = await Fleet(version).deploy(12)
    old, new = (
        rig.declare(KUSTOMIZATION, f"{HOME.name}/{name}", finalizers=[FLUX_FINALIZER], spec={"prune": True})
        for name in ("a-old", "z-new")
    )
    everything = [app[0] for app in rig.apps]
    rig.commit(root=[old], **{old.name: everything})
    await rig.run(8)
    assert (rig.intact(), rig.inventory(old)) == (12, set(everything))

    rig.commit(root=[new], **{old.name: everything, new.name: everything})
    await rig.run(8)

    assert (rig.intact(), rig.exists(old), rig.records("refusal")) == (12, False, {})


@in_loop
async def test_all_its_workloads_move_to_another_root_unaided():
    rig = await Fleet("1.9").deploy(12)
    new = rig.declare(KUSTOMIZATION, f"{HOME.name}/z-new", finalizers=[FLUX_FINALIZER], spec={"prune": True})

    rig.commit(root=[new], **{new.name: [app[0] for app in rig.apps]})
    await rig.run(3)

    assert (rig.intact(), rig.records("refusal"), rig.ready(ROOT)) == (12, {}, "ReconciliationSucceeded")


@in_loop
async def test_a_small_root_that_prunes_its_own_source_is_held_whole():
    rig = Fleet("1.9")
    rig.world.bodies[ROOT]["spec"] |= FROM_GIT
    source = rig.declare(SOURCE, f"{HOME.name}/fleet")
    await rig.deploy(2, refs.SECRET, also=[source])
    rig.keep([])
    await rig.run(3)

    assert (rig.is_live(source), rig.intact()) == (True, 2)
    assert "2 of its 2 workloads and its own source, GitRepository home/fleet" in rig.reasons()[-1]


@pytest.mark.parametrize(
    ("kind", "owns", "lost"),
    [
        pytest.param(CUSTOM, "StatefulSet.apps", 2, id="resources that own StatefulSets"),
        pytest.param(DATABASE, refs.POD, 0, id="databases that own their Pods"),
        pytest.param(refs.HELM_RELEASE, DEPLOYMENT, 2, id="HelmReleases"),
    ],
)
@in_loop
async def test_a_commit_that_prunes_only_custom_resources_is_held(kind, owns, lost):
    rig = Fleet("1.9")
    resources = [rig.declare(kind, f"shop/db-{number}", spec={}) for number in range(10)]
    await rig.deploy(0, also=resources)
    for ref in resources:
        if kind == refs.HELM_RELEASE:
            rig.world.release(ref.path, rig.world.add(owns, ref.path))
        else:
            rig.world.add(owns, ref.path, owners=[ref])
    rig.keep([])
    await rig.run(3)

    assert sum(map(rig.is_live, resources)) == 10 - lost
    assert "would prune 10 of its 10 workloads" in rig.reasons()[-1]


class Bootstrapped(Fleet):
    """As in Flux, an apply also writes the spec of a Kustomization that exists, such as the root's own."""

    def _apply(self, root, ref):
        if ref.kind == KUSTOMIZATION and self.exists(ref):
            self.world.bodies[ref]["spec"] = self.manifests[ref]["spec"]
            self.world.sync(ref)
        return super()._apply(root, ref)

    def reading(self, source, name=ROOT.name):
        spec = {"prune": True, "sourceRef": {"kind": source.short_kind, "name": source.name}}
        return self.declare(KUSTOMIZATION, f"{HOME.name}/{name}", finalizers=[FLUX_FINALIZER], spec=spec)


@both_versions
@pytest.mark.parametrize("apps", [2, 12])
@pytest.mark.parametrize("kind", [SOURCE, "OCIRepository.source.toolkit.fluxcd.io"])
@in_loop
async def test_a_root_replaces_its_own_source_unaided(version, apps, kind):
    rig = Bootstrapped(version)
    old, new = rig.declare(SOURCE, f"{HOME.name}/fleet"), rig.declare(kind, f"{HOME.name}/renamed")
    await rig.deploy(apps, also=[old, rig.reading(old)])

    rig.keep(rig.apps, new, rig.reading(new))
    await rig.run(3)

    assert (rig.exists(old), rig.is_live(new), rig.intact()) == (False, True, apps)
    assert (rig.records("refusal"), rig.ready(ROOT)) == ({}, "ReconciliationSucceeded")


@both_versions
@in_loop
async def test_the_kustomization_that_applies_the_source_of_its_parent_is_renamed_unaided(version):
    rig = Bootstrapped(version)
    source = rig.declare(SOURCE, f"{HOME.name}/fleet")
    old, new = (rig.reading(source, name) for name in ("a-old", "z-new"))
    await rig.deploy(2)
    rest, folders = [rig.reading(source), *itertools.chain(*rig.apps)], {old.name: [source]}
    rig.commit(root=[old, *rest], **folders)
    await rig.run(1)
    uid = rig.uid(source)

    rig.commit(root=[new, *rest], **folders, **{new.name: [source]})
    await rig.run(8)

    assert (rig.exists(old), rig.uid(source), rig.records("refusal")) == (False, uid, {})


@both_versions
@pytest.mark.parametrize(
    ("refused", "code"),
    [
        pytest.param("pruneguard-", 403, id="a quota leaves room for no record"),
        pytest.param("pruneguard-tally-", 500, id="each write of the tally fails"),
    ],
)
@in_loop
async def test_a_small_prune_ends_by_itself_while_its_tally_cannot_be_written(version, refused, code):
    rig = await Fleet(version).deploy(12, refs.CLAIM)
    create = rig.api.create

    async def failing(kind, body):
        if body.get("metadata", {}).get("name", "").startswith(refused):
            raise ApiError(code, "not stored")
        return await create(kind, body)

    def uncounted():
        return REGISTRY.get_sample_value("pruneguard_unjudged_reviews_total", {"cause": "uncounted"})

    rig.api.create, before = failing, uncounted()
    rig.keep(rig.apps[3:])
    await rig.run(5)

    # After an error that may pass, the deletes are refused once, and so are counted after all.
    told = {about for about, _, reason, _ in rig.events if reason == "MassPruneLimitOff"}
    assert (told, uncounted() - before) == (({ROOT}, 6) if code == 403 else (set(), 0))
    assert sum(rig.exists(ref) for app in rig.apps for ref in app) == 2 * 9
    assert (rig.records("refusal"), rig.ready(ROOT)) == ({}, "ReconciliationSucceeded")


@in_loop
async def test_audit_mode_refuses_nothing_and_reports_from_the_tenth_workload():
    rig = await Fleet("1.9").deploy(12, mode="audit")
    rig.keep([])
    await rig.run(1)

    said = [text for _, _, reason, text in rig.events if reason == "DeleteWouldBeDenied"]
    assert (rig.intact(), rig.denials, len(said)) == (0, [], 3)
    assert "would prune 10 of its 12 workloads" in said[0]


@pytest.mark.parametrize(("count", "mode"), [(9, "enforce"), (12, "enforce"), (12, "audit")])
def test_a_new_tally_takes_one_walk_through_the_roots_cascade(monkeypatch, count, mode):
    world, walks = World(), []
    root = world.kustomization("flux/apps", *workloads(world, count, mode=mode))
    monkeypatch.setattr(
        "webhook.policy.mass_prunes.size.without_handed_over", lambda _, one: walks.append(one) or one
    )

    tally = Round(Needs(world.view()), world.graph.get(root)).tally()

    assert (tally and (tally.own, tally.mode), len(walks)) == ((12, mode) if count == 12 else None, 1)
