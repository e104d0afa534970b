"""The second sample: 20 reports with even issue numbers. docs/measurements.md says how they were drawn."""

import dataclasses
from collections.abc import Iterator

from lab.api import Object, address
from lab.argocd.installation import ArgoCd
from lab.argocd.objects import CONTROLLER, SET_CONTROLLER
from lab.argocd.repository import Repository, project
from lab.reports.conditions import operator_with_condition, wait_until_collected
from lab.reports.play import Play, Report
from lab.reports.stage import namespace_named, resource
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.database import database_on, disk_claim, fill, stateful_database, wait_for_disk
from lab.scenarios.helm import backends
from lab.scenarios.helm.chartparts import account, crd, deployment, hook, job, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, live, secret
from lab.scenarios.operators.olm_operator import VERSION_DEFINITION
from lab.standins import everything
from lab.standins.loop import Loop
from lab.standins.metadata import adopt, create_owned, is_deleting, manifest, marked
from lab.standins.provisioner import Provisioner
from lab.wait import wait_for


def _app(name: str, namespace: str, account_name: str = "default") -> Object:
    return deployment(name, namespace, pod_spec(account_name))


def _wait_until_served(play: Play, obj: Object) -> None:
    wait_for(lambda: play.lab.api.discovery.serves(address(obj)[0]), f"{obj['kind']} to be served")


def _is_terminating(play: Play, obj: Object) -> bool:
    found = play.lab.api.get(*address(obj))
    return found is not None and is_deleting(found)


def _argo_cd(play: Play) -> tuple[ArgoCd, Repository]:
    argo = play.cleanup.enter_context(ArgoCd(play.lab))
    repo = argo.repository()
    play.namespaces += [argo.home, repo.namespace]
    return argo, repo


def _note_status(play: Play, release: Release) -> None:
    """End the transcript with the state in which the release is left."""
    play.cleanup.callback(lambda: play.transcript.append(f"The release is {release.status() or 'gone'}."))


def templated_definition(play: Play) -> Iterator[None]:
    """An uninstall takes the operator and its CRD. A user's resource keeps that in the next install's way."""
    home, kind = play.namespace(), play.definition("ServiceDefault", install=False)
    release = play.install(home, [kind, *play.operator(kind, home)])
    defaults = resource(kind, "sample", home)
    _wait_until_served(play, defaults)
    play.apply(defaults)
    play.finalized(defaults)
    yield
    play.uninstall(release)
    play.expects_gone(*release.manifests)


def script_deletes_olm_version(play: Play) -> Iterator[None]:
    """A script deletes an operator's ClusterServiceVersion, and then a CRD with finalized instances."""
    home, kind = play.namespace(), play.definition("Chart")
    play.lab.install_crds([VERSION_DEFINITION])
    spec = {"displayName": "Subscriptions", "install": {"strategy": "deployment"}}
    version = resource(VERSION_DEFINITION, "subscriptions.v0.1.2", home) | {"spec": spec}
    operator, chart = play.operator(kind, home, watches=home), resource(kind, "console", home)
    play.apply(version, *operator, chart)
    for part in operator:
        adopt(play.lab.api, live(play.lab, part), live(play.lab, version), {}, controller=False)
    play.finalized(chart)
    wait_until_collected(play, version)
    yield
    play.delete(version)
    play.wait_until_gone(operator[-1])
    play.delete(kind)
    play.expects_gone(version, kind, *operator)


def search_namespace(play: Play) -> Iterator[None]:
    """A Namespace is deleted with two releases in it: an operator's, and that of its resource."""
    home, kind = play.namespace(), play.definition("SearchCluster")
    cluster = resource(kind, "logs", home)
    play.install(home, play.operator(kind, home))
    play.install(home, [cluster])
    play.finalized(cluster)
    yield
    play.delete(namespace_named(home))
    play.expects_gone(namespace_named(home), cluster)


def reused_release_name(play: Play) -> Iterator[None]:
    """A controller's chart is installed under the name of its CRDs' release. They have no instances yet."""
    home = play.namespace()
    kinds = [play.definition(kind, "Cluster", install=False) for kind in ("NodePool", "NodeClaim")]
    release = play.install(home, kinds)
    play.wants(*kinds)
    _note_status(play, release)
    yield
    release.crds = kinds
    play.upgrade(release, play.operator(kinds[1], home))


def operator_in_application(play: Play) -> Iterator[None]:
    """An Application is deleted that has both an operator and its three resources."""
    (_, repo), kind = _argo_cd(play), play.definition("Realm")
    operator = play.operator(kind, repo.namespace, watches=repo.namespace)
    realms = [resource(kind, name, repo.namespace) for name in ("staff", "shop", "test")]
    application = repo.application("login")
    repo.commit({"login": [*operator, *realms]}, wait=False)
    play.apply(application)
    play.running(*operator)
    repo.wait_until_ready()
    play.finalized(*realms)
    wait_until_collected(play, realms[0])
    yield
    play.delete(application)
    play.expects_gone(application, *operator, *realms)


def nested_in_application(play: Play) -> Iterator[None]:
    """An Application has a broker's tenant, a scope in that, and a topic in that. All are deleted at once.

    The broker removes only what is empty. The operator works from the top, and stops at its first error.
    """
    (_, repo), home = _argo_cd(play), play.namespace()
    kinds = [play.definition(kind) for kind in ("Connection", "Tenant", "Scope", "Topic")]
    connection = resource(kinds[0], "broker", repo.namespace, adminServiceURL="http://broker.invalid")
    tenant, scope, topic = nested = [
        resource(kind, path.rpartition("/")[2], repo.namespace)
        | {"spec": {"name": path, "connectionRef": {"name": "broker"}}}
        for kind, path in zip(kinds[1:], ("shop", "shop/orders", "shop/orders/paid"), strict=True)
    ]

    def is_gone(*objects: Object) -> bool:
        return not any(exists(play.lab, obj) for obj in objects)

    def is_failing(*objects: Object) -> bool:
        return any(_is_terminating(play, obj) for obj in objects)

    conditions = [
        lambda: is_gone(*nested),
        lambda: is_gone(scope),
        lambda: is_gone(topic) and not is_failing(tenant),
        lambda: not is_failing(tenant, scope),
    ]
    for kind, can_finish in zip(kinds, conditions, strict=True):
        play.apply(*operator_with_condition(play, kind, home, can_finish))
    application = repo.application("topics")
    repo.commit({"topics": [connection, *nested]}, wait=False)
    play.apply(application)
    wait_for(lambda: all(exists(play.lab, obj) for obj in (connection, *nested)), "the first sync")
    repo.wait_until_ready()
    play.finalized(connection, *nested)
    wait_until_collected(play, topic)
    yield
    play.delete(application)
    play.expects_gone(application, connection, *nested)


def hook_deletes_definition(play: Play) -> Iterator[None]:
    """A mesh's post-delete hook deletes its CRD, and with that the policies that users have written."""
    home, tenant, kind = play.namespace(), play.namespace(), play.definition("Egress")
    rights = rule("apiextensions.k8s.io", "customresourcedefinitions", "get", "list", "watch", "delete")
    script = f"kubectl delete crd {kind['metadata']['name']} --ignore-not-found"
    policy, done = resource(kind, "payments", tenant), "before-hook-creation,hook-succeeded"
    hooks = [
        *(
            hook(obj, "post-delete", weight=-1, policy=done)
            for obj in account(play.name, home, rights, cluster_wide=True)
        ),
        hook(job("cleanup", home, pod_spec(play.name, script=script)), "post-delete", policy=done),
    ]
    controller = play.operator(kind, home, finalizers=[], external=False)
    release = play.install(home, [*controller, *hooks])
    play.apply(policy)
    play.wants(policy)
    _note_status(play, release)
    yield
    play.step(lambda: release.uninstall("--timeout=30s", check=False))
    play.expects("the release is left", lambda: not release.status())
    play.expects_gone(*controller)


def argo_cd_reinstalled(play: Play) -> Iterator[None]:
    """Argo CD's Namespace is deleted, and Argo CD installed again. It then finalizes every Application."""
    (argo, repo), api = _argo_cd(play), play.lab.api
    apps = [namespace_named(repo.namespace), _app("web", repo.namespace), _app("api", repo.namespace)]
    application, home = repo.application("shop"), namespace_named(argo.home)
    repo.commit({"shop": apps}, wait=False)
    play.apply(_app(CONTROLLER, argo.home, CONTROLLER), application)
    play.running(*apps)
    repo.wait_until_ready()
    play.wants(*apps)
    yield
    play.delete(home)
    play.wait_until_gone(application)
    if _is_terminating(play, application):
        # A Namespace that is forced to go leaves its objects in etcd, where the next of its name finds them.
        argo.stop()
        api.request("PUT", f"/api/v1/namespaces/{argo.home}/finalize", live(play.lab, home) | {"spec": {}})
        accounts = (manifest("v1/ServiceAccount", name, argo.home) for name in (CONTROLLER, SET_CONTROLLER))
        play.apply(home, *accounts, project("default", argo.home))
        argo.start()


def script_undeploys(play: Play) -> Iterator[None]:
    """A script uninstalls an operator, and then deletes its CRD, which has an instance elsewhere."""
    home, kind = play.namespace(), play.definition("ModelGraph")
    release, graph = play.install(home, play.operator(kind, home)), resource(kind, "chat", play.namespace())
    play.apply(graph)
    play.finalized(graph)
    yield
    play.uninstall(release)
    play.delete(kind)
    play.expects_gone(kind, *release.manifests)


def old_disk_new_password(play: Play) -> Iterator[None]:
    """A StatefulSet's claim outlives an uninstall. The next install draws a password that its data lacks."""
    home = play.namespace()
    claim, database = disk_claim(play.lab, "data-db-0", home), stateful_database(play.lab, home)

    def release(password: str) -> Release:
        login = secret("db", home) | {"stringData": {"password": password}}
        return Release(play.lab, 3, "blog", home, [login, database])

    first = release("first")
    first.install()
    fill(play.lab, claim, b"first")
    yield
    play.uninstall(first)
    play.wait_until_gone(claim)
    play.must(lambda: release("second").install(check=False))
    wait_for_disk(play.lab, claim)
    play.expects("the disk has the old password", lambda: Provisioner.of(play.lab).read(claim) != b"first")


def hook_without_a_node(play: Play) -> Iterator[None]:
    """No node can take the Pod of a pre-delete Job, so the uninstall never gets past it."""
    home = play.namespace()
    # The lab's scheduler places any Pod that has no such gate.
    spec = pod_spec("network", script="true") | {"schedulingGates": [{"name": "lab.invalid/no-node"}]}
    cleanup = hook(job("uninstall", home, spec), "pre-delete", weight=-5, policy="hook-succeeded")
    release = play.install(home, [*account("network", home), _app("operator", home, "network"), cleanup])

    def find_no_node(pod: Object) -> None:
        unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        if pod["status"].get("conditions", [{}])[0].get("reason") != "Unschedulable":
            play.lab.api.patch_status(*address(pod), {"conditions": [unplaced]})

    play.cleanup.enter_context(Loop(play.lab.api, "Pod", find_no_node, namespace=home, labels="job-name"))
    yield
    play.step(lambda: release.uninstall("--timeout=30s", check=False))
    play.expects("the release is left", lambda: not release.status())
    play.expects_gone(_app("operator", home))


def definition_only_if_absent(play: Play) -> Iterator[None]:
    """A chart renders its CRD only where that is not served yet, so the first upgrade deletes it."""
    home, kind = play.namespace(), play.definition("AppCatalog", install=False)
    controller = play.operator(kind, home, finalizers=[], external=False, watches=home)
    release, catalog = play.install(home, [kind, *controller]), resource(kind, "stable", home)
    _wait_until_served(play, catalog)
    play.apply(catalog)
    play.wants(kind, catalog)
    _note_status(play, release)
    yield
    play.upgrade(release, controller)


def webhook_reviews_uninstall(play: Play) -> Iterator[None]:
    """An uninstall takes a webhook's backend, and then fails to delete a resource that it has to review."""
    kind = play.definition("EgressInfo", "Cluster")
    backend = backends.backend(play.lab, 3, "admission", in_chart=True)
    [webhook] = backend.dependent["webhooks"]
    deletes = {"operations": ["DELETE"], "apiGroups": [kind["spec"]["group"]], "apiVersions": ["v1"]}
    webhook["rules"].append(deletes | {"resources": ["*"]})
    info = marked(resource(kind, "default"), "labels", webhook["objectSelector"]["matchLabels"])
    release = backends.install(dataclasses.replace(backend, manifests=[*backend.manifests, info]))
    play.namespaces.append(release.namespace)
    yield
    play.uninstall(release)
    play.expects_gone(*release.manifests)


def provider_before_resource(play: Play) -> Iterator[None]:
    """The object that holds a cloud account's settings is deleted, and then a database that names it."""
    home, tenant = play.namespace(), play.namespace()
    providers, databases = play.definition("Provider"), play.definition("SqlInstance")
    login = secret("cloud", tenant)
    provider = resource(providers, "cloud", tenant, credentialsSecretRef={"name": "cloud", "key": "value"})
    database = resource(databases, "shop", tenant, providerRef={"name": "cloud"})
    play.apply(login, provider, *play.operator(databases, home, needs=[provider, login]), database)
    play.finalized(database)
    yield
    play.delete(provider)
    play.delete(database)
    play.expects_gone(provider, database)


def server_with_its_database(play: Play) -> Iterator[None]:
    """A Crossplane composite's parts are all deleted at once. The database never goes without its server."""
    home, api = play.namespace(), play.lab.api
    composites = play.definition("XStore", "Cluster")
    kinds = [crd(kind, f"{play.name}.azure.upbound.io", scope="Cluster") for kind in ("Server", "Database")]
    for kind in kinds:
        kind["spec"]["names"]["categories"] = ["crossplane", "managed", "azure"]
    play.lab.install_crds(kinds)
    common = {"deletionPolicy": "Delete", "providerConfigRef": {"name": "default"}}
    server = resource(kinds[0], "store", None, forProvider={}, **common)
    database = resource(kinds[1], "store", None, forProvider={"serverIdRef": {"name": "store"}}, **common)
    finalizers = ["finalizer.managedresource.crossplane.io"]

    def has_server() -> bool:
        return exists(play.lab, server) and not _is_terminating(play, server)

    play.apply(
        *play.operator(kinds[0], home, finalizers=finalizers),
        *operator_with_condition(play, kinds[1], home, has_server, finalizers),
    )
    parts = [
        {"apiVersion": one["apiVersion"], "kind": one["kind"], "name": "store"} for one in (server, database)
    ]
    composite = api.create(resource(composites, "store", resourceRefs=parts))
    for part in (server, database):
        create_owned(api, part, composite, {"crossplane.io/composite": "store"})
    play.finalized(server, database)
    wait_until_collected(play, database)
    yield
    play.delete(composite)
    play.expects_gone(composite, server, database)


def generated_secret(play: Play) -> Iterator[None]:
    """A Namespace's deletion takes the Secret that an operator has made, and needs for its clean-up."""
    home, tenant, kind = play.namespace(), play.namespace(), play.definition("TenantPlane")
    plane, login = (
        resource(kind, "team", tenant, dataStore="default"),
        secret("team-datastore-config", tenant),
    )
    play.apply(*play.operator(kind, home, needs=[login]), plane)
    create_owned(play.lab.api, login, live(play.lab, plane), {})
    play.lab.api.patch_status(*address(plane), {"storage": {"config": {"secretName": address(login)[1]}}})
    play.finalized(plane)
    yield
    play.delete(namespace_named(tenant))
    play.expects_gone(namespace_named(tenant), plane)


def balancer_of_a_workload(play: Play) -> Iterator[None]:
    """A Cluster is deleted while a Service inside it has a load balancer, which nobody then removes."""
    cluster = WorkloadCluster(play.lab, play.namespace(), provider="openstack").create()
    everything.of(play.lab).cluster_api.cloud.start((cluster.namespace, cluster.name), "load balancer")
    yield
    play.delete(cluster.cluster)
    play.expects_gone(cluster.cluster)
    play.expects("the load balancer is left", lambda: "load balancer" not in cluster.in_cloud())


def secrets_namespace(play: Play) -> Iterator[None]:
    """A Namespace is deleted with an operator's release in it, and two resources that were made by hand."""
    home, kinds = play.namespace(), [play.definition(kind) for kind in ("SafeConnection", "SafeLogin")]
    controllers = [play.operator(kind, home, address(kind)[1], external=False) for kind in kinds]
    play.install(home, [obj for controller in controllers for obj in controller])
    own = [resource(kinds[0], "safe", home), resource(kinds[1], "login", home, safeConnectionRef="safe")]
    play.apply(*own)
    play.finalized(*own)
    yield
    play.delete(namespace_named(home))
    play.expects_gone(namespace_named(home), *own)


def account_with_its_app(play: Play) -> Iterator[None]:
    """One file has an App, and the account and rights with which its finalizer removes the workload."""
    home, tenant, kind = play.namespace(), play.namespace(), play.definition("PackagedApp")
    rights, workload = account("deployer", tenant, rule("*", "*", "*")), _app("web", tenant)
    app = resource(kind, "web", tenant, serviceAccountName="deployer")
    play.apply(*play.operator(kind, home, needs=rights, deletes=[workload]), *rights, app, workload)
    play.finalized(app)
    yield
    play.delete(*rights, app)
    play.expects_gone(app, workload, *rights)


def chart_owns_the_namespace(play: Play) -> Iterator[None]:
    """A chart has the Namespace that it is installed in. Its uninstall takes others' workloads and claims."""
    home = play.namespace()
    owner = {"meta.helm.sh/release-name": "core", "meta.helm.sh/release-namespace": home}
    marks = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": owner}
    play.lab.api.patch("Namespace", home, None, {"metadata": marks})
    release = Release(play.lab, 3, "core", home, [namespace_named(home), _app("registry", home)])
    release.install()
    claim = disk_claim(play.lab, "media", home)
    others = [database_on(claim), _app("gateway", home)]
    play.apply(claim, *others)
    play.wants(*others)
    play.wants_data(claim)
    _note_status(play, release)
    yield
    play.uninstall(release)


REPORTS = [
    Report("hashicorp/consul-helm#646", templated_definition),
    Report("stolostron/deploy#4", script_deletes_olm_version),
    Report("opensearch-project/opensearch-k8s-operator#976", search_namespace),
    Report("helm/helm#31280", reused_release_name),
    Report("argoproj/argo-cd#9296", operator_in_application),
    Report("streamnative/pulsar-resources-operator#160", nested_in_application),
    Report("openservicemesh/osm#3760", hook_deletes_definition),
    Report("argoproj/argo-cd#6046", argo_cd_reinstalled),
    Report("NVIDIA/aicr#406", script_undeploys),
    Report("helm/helm#8644", old_disk_new_password),
    Report("projectcalico/calico#9220", hook_without_a_node),
    Report("vmware-tanzu/kubeapps#800", definition_only_if_absent),
    Report("spidernet-io/egressgateway#748", webhook_reviews_uninstall),
    Report("crossplane/crossplane#258", provider_before_resource),
    Report("crossplane/crossplane#5856", server_with_its_database),
    Report("clastix/kamaji#376", generated_secret),
    Report("kubernetes-sigs/cluster-api-provider-openstack#842", balancer_of_a_workload),
    Report("hashicorp/vault-secrets-operator#100", secrets_namespace),
    Report("carvel-dev/kapp-controller#34", account_with_its_app),
    Report("dhyansraj/mcp-mesh#1382", chart_owns_the_namespace),
]
