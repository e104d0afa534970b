"""The built-in profiles' kinds that hold data, against the fields and defaults in each project's source."""

import pytest

from tests.support.worlds.storage import claim, protect, volume_of
from tests.support.worlds.world import World, may
from webhook.controllers.registration.by_uid import Listed, to_list
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.refs import Ref, namespace_ref
from webhook.lint.applied import Applied
from webhook.needs.cascade import Cascade, together
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.needs.losses import losses_in
from webhook.needs.view import View
from webhook.profiles.core import COMPOSITE_DEFINITION, defined_kinds

RDS = "DBInstance.rds.services.k8s.aws"
SQL = "SQLInstance.sql.cnrm.cloud.google.com"
AZURE = "FlexibleServer.dbforpostgresql.azure.com"
PXC = "PerconaXtraDBCluster.pxc.percona.com"
ELASTIC = "Elasticsearch.elasticsearch.k8s.elastic.co"
TOPIC, KAFKA, POOL = (f"{kind}.kafka.strimzi.io" for kind in ("KafkaTopic", "Kafka", "KafkaNodePool"))
FILES = "CephFilesystem.ceph.rook.io"
SNAPSHOT = "VolumeSnapshot.snapshot.storage.k8s.io"
CONTENT = "VolumeSnapshotContent.snapshot.storage.k8s.io"
LONGHORN = "Volume.longhorn.io"
APP = "App.application.giantswarm.io"
OWNED = {"spec": {"owner": {"name": "group"}}}


def annotated(key, value, **fields):
    return {"annotations": {key: value}, **fields}


def azure_policy(value):
    return annotated("serviceoperator.azure.com/reconcile-policy", value, **OWNED)


def spec(**fields):
    return {"spec": fields}


CASES = {
    "ACK deletes": (RDS, {}, True),
    "ACK deletes a kind that nobody has listed": ("Ledger.new.services.k8s.aws", {}, True),
    "ACK retains": (RDS, annotated("services.k8s.aws/deletion-policy", "retain"), False),
    "ACK only reads": (RDS, annotated("services.k8s.aws/read-only", "true"), False),
    "ACK's route": ("Route.apigatewayv2.services.k8s.aws", {}, False),
    "ACK's role": ("Role.iam.services.k8s.aws", {}, False),
    "ACK's user, with its access keys": ("User.iam.services.k8s.aws", {}, True),
    "a Google account's key": ("IAMServiceAccountKey.iam.cnrm.cloud.google.com", {}, True),
    "a Google account's role": ("IAMPolicyMember.iam.cnrm.cloud.google.com", {}, False),
    "a metric with its series": ("MonitoringMetricDescriptor.monitoring.cnrm.cloud.google.com", {}, True),
    "Azure's Flux, which prunes": ("FluxConfiguration.kubernetesconfiguration.azure.com", OWNED, True),
    "Azure's store of settings": ("ConfigurationStore.appconfiguration.azure.com", OWNED, True),
    "ACK's own FieldExport": ("FieldExport.services.k8s.aws", {}, False),
    "Config Connector deletes": (SQL, {}, True),
    "Config Connector abandons": (SQL, annotated("cnrm.cloud.google.com/deletion-policy", "abandon"), False),
    "Config Connector minds case": (SQL, annotated("cnrm.cloud.google.com/deletion-policy", "Abandon"), True),
    "Config Connector's monitor": ("MonitoringUptimeCheckConfig.monitoring.cnrm.cloud.google.com", {}, False),
    "Config Connector's settings": ("ConfigConnectorContext.core.cnrm.cloud.google.com", {}, False),
    "Azure deletes": (AZURE, OWNED, True),
    "Azure deletes a resource group": ("ResourceGroup.resources.azure.com", {}, True),
    "Azure detaches": (AZURE, azure_policy("detach-on-delete"), False),
    "Azure skips": (AZURE, azure_policy("skip"), False),
    "Azure manages under a policy that it does not know": (AZURE, azure_policy("Skip"), True),
    "Azure's firewall rule": ("FlexibleServersFirewallRule.dbforpostgresql.azure.com", OWNED, False),
    "another operator's kind under azure.com": ("AKSNodeClass.karpenter.azure.com", {}, False),
    "Terraform destroys": ("Terraform.infra.contrib.fluxcd.io", spec(destroyResourcesOnDeletion=True), True),
    "Terraform leaves its resources": ("Terraform.infra.contrib.fluxcd.io", {}, False),
    "CloudNativePG's cluster": ("Cluster.postgresql.cnpg.io", {}, True),
    "CloudNativePG retains a database": ("Database.postgresql.cnpg.io", {}, False),
    "CloudNativePG drops one": ("Database.postgresql.cnpg.io", spec(databaseReclaimPolicy="delete"), True),
    "CloudNativePG's pooler": ("Pooler.postgresql.cnpg.io", {}, False),
    "EDB's cluster": ("Cluster.postgresql.k8s.enterprisedb.io", {}, True),
    "EDB retains a database": ("Database.postgresql.k8s.enterprisedb.io", {}, False),
    "EDB drops one": ("Database.postgresql.k8s.enterprisedb.io", spec(databaseReclaimPolicy="delete"), True),
    "Zalando": ("postgresql.acid.zalan.do", {}, True),
    "Crunchy": ("PostgresCluster.postgres-operator.crunchydata.com", {}, True),
    "Percona keeps its claims": (PXC, {"finalizers": ["percona.com/delete-pxc-pods-in-order"]}, False),
    "Percona deletes them": (PXC, {"finalizers": ["percona.com/delete-pxc-pvc"]}, True),
    "Elasticsearch deletes its claims": (ELASTIC, {}, True),
    "Elasticsearch keeps them": (ELASTIC, spec(volumeClaimDeletePolicy="DeleteOnScaledownOnly"), False),
    "a topic": (TOPIC, {}, True),
    "an unmanaged topic": (TOPIC, annotated("strimzi.io/managed", "false"), False),
    "Kafka keeps its claims": (KAFKA, spec(kafka={"storage": {"type": "persistent-claim"}}), False),
    "Kafka deletes them": (KAFKA, spec(kafka={"storage": {"deleteClaim": True}}), True),
    "a node pool keeps all": (POOL, spec(storage={"volumes": [{"deleteClaim": False}, {}]}), False),
    "a node pool deletes one": (POOL, spec(storage={"volumes": [{}, {"deleteClaim": True}]}), True),
    "a Ceph cluster": ("CephCluster.ceph.rook.io", {}, True),
    "an external Ceph cluster": ("CephCluster.ceph.rook.io", spec(external={"enable": True}), False),
    "a Ceph pool": ("CephBlockPool.ceph.rook.io", {}, True),
    "a Ceph file system": (FILES, spec(dataPools=[{}]), True),
    "a preserved one": (FILES, spec(dataPools=[{}], preserveFilesystemOnDelete=True), False),
    "a preserved object store": ("CephObjectStore.ceph.rook.io", spec(preservePoolsOnDelete=True), False),
    "a bucket claim": ("ObjectBucketClaim.objectbucket.io", {}, True),
    "a Longhorn Volume": (LONGHORN, {}, True),
    "Longhorn's backups": ("BackupVolume.longhorn.io", {}, True),
    "a machine with disks": ("VirtualMachine.kubevirt.io", spec(dataVolumeTemplates=[{}]), True),
    "a machine with none of its own": ("VirtualMachine.kubevirt.io", {}, False),
    "another App": (APP, spec(name="cluster-autoscaler-app"), False),
    "a route": ("HTTPRoute.gateway.networking.k8s.io", spec(rules=[]), False),
    "a monitor": ("ServiceMonitor.monitoring.coreos.com", spec(selector={}), False),
    "a Gatekeeper constraint": ("K8sRequiredLabels.constraints.gatekeeper.sh", spec(parameters={}), False),
}


@pytest.fixture
def world():
    world = World()
    protect(world, world.namespace("acme"))
    return world


def losses(world, *roots):
    view = world.view()
    return losses_in(view, Cascade(view, together(world.graph.find(roots))).nodes)


def is_lost_as_manifest(kind, fields, served=()):
    catalog, graph = World().catalog, Graph(served)
    metadata = {"name": "x", "resourceVersion": "7", **fields}  # people commit what they have exported
    node = Applied(graph, catalog).node(Ref(kind, "acme", "x"), fields | {"metadata": metadata})
    return bool(losses_in(View(graph, catalog, 0), {node.ref: node}))


@pytest.mark.parametrize(("kind", "fields", "is_lost"), CASES.values(), ids=CASES)
def test_a_cluster_and_a_manifest_agree_on_a_loss(world, kind, fields, is_lost):
    live = world.add(kind, "acme/x", **fields)

    assert world.outcome(live) == ("deny" if is_lost else "allow")
    assert is_lost_as_manifest(kind, fields) == is_lost
    assert world.catalog.may_be_irreplaceable(world.graph.kinds[kind]) or not is_lost


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        pytest.param(APP, spec(name="cluster-aws"), id="a Giant Swarm cluster's App"),
        pytest.param("DataVolume.cdi.kubevirt.io", {}, id="a DataVolume"),
        pytest.param(SNAPSHOT, {}, id="a snapshot"),
        pytest.param("Db.example.com", spec(compositionRef={"name": "a"}), id="a claim of Crossplane v1"),
        pytest.param(
            "Db.example.com", spec(writeConnectionSecretToRef={"name": "a"}), id="one with a Secret"
        ),
        pytest.param("Db.example.com", spec(crossplane={}), id="a composite of Crossplane v2"),
    ],
)
def test_a_manifest_stands_for_what_a_cluster_would_show_below_it(world, kind, fields):
    assert is_lost_as_manifest(kind, fields)
    assert losses(world, world.add(kind, "acme/x", **fields)) == []


def test_a_crossplane_claim_with_only_fields_of_its_own_is_known_by_its_definition():
    names = {"names": {"kind": "XDb", "plural": "xdbs"}, "claimNames": {"kind": "Db", "plural": "dbs"}}
    served = defined_kinds(COMPOSITE_DEFINITION, spec(group="example.com", **names))

    assert [(one.kind, one.namespaced) for one in served] == [
        ("XDb.example.com", False),
        ("Db.example.com", True),
    ]
    assert all(is_lost_as_manifest(one.kind, spec(size=1), served) for one in served)
    assert not is_lost_as_manifest("Db.example.com", spec(size=1))


def test_an_orphaned_managed_resource_is_not_taken_for_a_claim():
    fields = spec(forProvider={}, deletionPolicy="Orphan", writeConnectionSecretToRef={"name": "a"})

    assert not is_lost_as_manifest("Bucket.s3.example.com", fields)


def test_perconas_inner_cluster_goes_by_the_outer_one(world):
    outer = world.add("PerconaPGCluster.pgv2.percona.com", "acme/db")
    world.add("PostgresCluster.postgres-operator.crunchydata.com", "acme/db", owners=[outer])

    assert world.outcome(outer) == "allow"


def snapshot(world, policy="Delete", **options):
    if policy:
        world.add(CONTENT, "content", spec={"deletionPolicy": policy})
    return world.add(
        SNAPSHOT, "acme/nightly", status={"boundVolumeSnapshotContentName": "content"}, **options
    )


@pytest.mark.parametrize(("policy", "outcome"), [("Delete", "deny"), ("Retain", "allow"), (None, "deny")])
def test_a_snapshot_counts_unless_its_content_is_seen_to_be_retained(world, policy, outcome):
    assert world.outcome(snapshot(world, policy)) == outcome


def test_a_working_copy_goes_with_its_owner(world):
    source = world.add("ReplicationSource.volsync.backube", "acme/backup")
    snapshot(world, owners=[source])

    assert world.outcome(source) == "allow"


@pytest.mark.parametrize(("policy", "outcome"), [("Delete", "deny"), ("Retain", "allow")])
def test_a_bucket_claim_goes_by_its_buckets_policy(world, policy, outcome):
    world.add("ObjectBucket.objectbucket.io", "obc-acme-x", spec={"reclaimPolicy": policy})
    bucket = world.add("ObjectBucketClaim.objectbucket.io", "acme/x", spec={"objectBucketName": "obc-acme-x"})

    assert world.outcome(bucket) == outcome


def longhorn_volume(world, data, mode=None):
    world.namespace("longhorn-system", mode)
    status = {"kubernetesStatus": {"pvName": volume_of(data).name, "namespace": data.namespace}}
    return world.add(LONGHORN, "longhorn-system/pvc-1", spec={"size": "1024"}, status=status)


@pytest.mark.parametrize("policy", ["Delete", "Retain"])
def test_a_longhorn_volume_is_protected_as_its_claim_is_by_every_path(world, policy):
    volume = longhorn_volume(world, claim(world, "acme/data", policy=policy))
    roots = (volume, namespace_ref("longhorn-system"), world.crd(LONGHORN))

    assert [[loss.node.ref for loss in world.judge(root).losses] for root in roots] == [[volume]] * 3
    assert linked_namespaces(world.graph, world.catalog).providers == {"longhorn-system"}


@pytest.mark.parametrize(
    ("on_namespace", "on_claim", "at_home", "outcome"),
    [
        pytest.param("", "", "", "warn", id="no label"),
        pytest.param("", "true", "", "deny", id="the claim's"),
        pytest.param("true", "false", "true", "allow", id="the claim is exempt"),
        pytest.param("", "", "true", "deny", id="that of Longhorn's namespace"),
    ],
)
def test_the_nearest_label_counts_for_a_longhorn_volume(world, on_namespace, on_claim, at_home, outcome):
    protect(world, namespace_ref("acme"), on_namespace)
    volume = longhorn_volume(world, protect(world, claim(world, "acme/data"), on_claim), "enforce")
    protect(world, namespace_ref("longhorn-system"), at_home)

    assert world.outcome(volume) == outcome


@pytest.mark.parametrize(("policy", "outcome"), [("Delete", "allow"), ("Retain", "deny")])
def test_longhorn_frees_the_volume_of_a_deleted_claim_unless_it_is_retained(world, policy, outcome):
    data = claim(world, "acme/data", policy=policy)
    volume = longhorn_volume(world, data)
    world.remove(data)
    world.bodies[volume_of(data)]["status"]["phase"] = "Released"
    world.sync(volume_of(data))

    assert world.outcome(volume) == outcome


def test_the_longhorn_volume_of_scratch_space_is_no_loss(world):
    scratch = claim(world, "acme/scratch", owners=[world.add(refs.POD, "acme/job")])

    assert world.outcome(longhorn_volume(world, scratch)) == "allow"


def test_a_claim_and_its_longhorn_volume_are_one_loss(world):
    data = claim(world, "acme/data")

    assert [loss.node.ref for loss in losses(world, data, longhorn_volume(world, data))] == [data]


def longhorn_replica(world, volume):
    return world.add(
        "Replica.longhorn.io", "longhorn-system/r", owners=[volume], spec={"volumeName": volume.name}
    )


def test_a_longhorn_replica_is_protected_as_its_volume_is(world):
    data = claim(world, "acme/data")
    volume = longhorn_volume(world, data)
    replica = longhorn_replica(world, volume)

    for root in (replica, world.crd(replica.kind)):
        assert [loss.node.ref for loss in world.judge(root, user="ana").losses] == [replica]
    assert [loss.node.ref for loss in losses(world, volume)] == [volume]
    protect(world, data, "false")
    assert world.outcome(replica, user="ana") == "allow"


def test_longhorn_replaces_a_replica_and_deletes_those_of_a_volume_that_goes(world):
    volume = longhorn_volume(world, claim(world, "acme/data"))
    replica = longhorn_replica(world, volume)
    world.add(refs.CLUSTER_ROLE, "longhorn", rules=[may("longhorn.io", "replicas", "replicas/status")])
    world.bind("longhorn", "longhorn", Ref(refs.ACCOUNT, "longhorn-system", "manager"))

    assert world.outcome(replica, user="system:serviceaccount:longhorn-system:manager") == "allow"
    world.start_deleting(volume)
    assert world.outcome(replica, user="ana") == "allow"


def test_an_outage_keeps_the_crd_of_replicas_but_lets_longhorn_replace_one(world):
    replica = longhorn_replica(world, longhorn_volume(world, claim(world, "acme/data")))
    uids = [world.metadata(ref)["uid"].partition("-")[0] for ref in (world.crd(replica.kind), replica)]

    listed = to_list(world.view(), [], Listed()).objects

    assert ("apiextensions.k8s.io/customresourcedefinitions", uids[0]) in listed
    assert ("longhorn.io/replicas", uids[1]) not in listed
