"""The first sample: 20 reports with odd issue numbers. docs/measurements.md says how they were drawn."""

from collections.abc import Iterator

from lab.api import Object
from lab.argocd.installation import ArgoCd
from lab.argocd.objects import APPLICATION, FINALIZER, INSTANCE
from lab.argocd.repository import Repository, project
from lab.reports.play import Play, Report
from lab.reports.stage import namespace_named, resource
from lab.scenarios.database import database_on, disk_claim
from lab.scenarios.helm import backends
from lab.scenarios.helm.chartparts import account, deployment, hook, job, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import force_delete, secret
from lab.standins import everything
from lab.standins.metadata import manifest, marked, owner_reference


def _app(name: str, namespace: str) -> Object:
    return deployment(name, namespace, pod_spec())


def _argo_repository(play: Play) -> Repository:
    argo = play.cleanup.enter_context(ArgoCd(play.lab))
    repo = argo.repository()
    play.namespaces += [argo.home, repo.namespace]
    return repo


def undeploy(play: Play) -> Iterator[None]:
    """A tutorial's `make undeploy` deletes the Namespace, the CRD and the operator before the sample."""
    home, kind = play.namespace(), play.definition("Nginx")
    operator, sample = play.operator(kind, home), resource(kind, "sample", play.namespace())
    play.apply(*operator, sample)
    play.finalized(sample)
    yield
    play.delete(namespace_named(home), kind, *operator)
    play.delete(sample)
    play.expects_gone(sample, kind, namespace_named(home), *operator)


def _operator_and_resource_in_one_chart(play: Play, kind: Object, is_namespaced: bool) -> Iterator[None]:
    home = play.namespace()
    own = resource(kind, "default", home if is_namespaced else None)
    release = play.install(home, [*play.operator(kind, home), own])
    play.finalized(own)
    yield
    play.uninstall(release)
    play.expects_gone(*release.manifests)


def network_operator(play: Play) -> Iterator[None]:
    """An uninstall takes the operator before the chart's cluster-scoped resource."""
    yield from _operator_and_resource_in_one_chart(play, play.definition("Installation", "Cluster"), False)


def dashboard_operator(play: Play) -> Iterator[None]:
    """An uninstall takes the operator before the chart's namespaced resource."""
    yield from _operator_and_resource_in_one_chart(play, play.definition("Dashboard"), True)


def finalized_deployments(play: Play) -> Iterator[None]:
    """A Namespace holds an operator, and three Deployments on which that has put its finalizer."""
    home = play.namespace()
    apps = [marked(_app(f"app-{number}", home), "labels", {"item": "yes"}) for number in range(3)]
    behaviour = {"finalizers": ["onepassword.com/finalizer.secret"], "labels": "item", "external": False}
    operator = play.operator("apps/v1/Deployment", home, "onepassword-operator", watches=home, **behaviour)
    play.apply(*operator, *apps)
    play.finalized(*apps)
    yield
    play.delete(namespace_named(home))
    play.expects_gone(namespace_named(home))


def renamed_claim(play: Play) -> Iterator[None]:
    """A chart's next version gives the claim another name."""
    home = play.namespace()
    old, new = (disk_claim(play.lab, name, home) for name in ("agent", "agent-main"))
    release = play.install(home, [old, database_on(old)])
    play.wants_data(old)
    yield
    play.upgrade(release, [new, database_on(new)])


def cluster_before_application(play: Play) -> Iterator[None]:
    """Argo CD's Secret for a cluster goes first. An Application with a post-delete hook then never does."""
    home, server = play.namespace(), "https://spoke.invalid"
    cluster = manifest("v1/Secret", "spoke", home, stringData={"name": "spoke", "server": server})
    cluster = marked(cluster, "labels", {"argocd.argoproj.io/secret-type": "cluster"})
    source = {"repoURL": "https://git.invalid/apps", "path": "app"}
    spec = {"project": "default", "source": source, "destination": {"server": server, "namespace": "app"}}
    # The label hides it from the lab's own stand-in for Argo CD, which reads no such Secret.
    application = marked(manifest(APPLICATION, "app", home, spec=spec), "labels", {INSTANCE: home})
    after = "post-delete-finalizer.argocd.argoproj.io"
    controller = play.operator(
        APPLICATION,
        home,
        "argocd-application-controller",
        finalizers=[FINALIZER, after, f"{after}/cleanup"],
        needs=[cluster],
        watches=home,
    )
    play.apply(cluster, project("default", home), *controller, application)
    play.finalized(application)
    yield
    play.delete(cluster)
    play.delete(application)
    play.expects_gone(application, cluster)


def project_before_application(play: Play) -> Iterator[None]:
    """An app of apps has an AppProject, a Namespace and an Application that uses both."""
    repo = _argo_repository(play)
    team, target = repo.project("team"), namespace_named(repo.namespace)
    child = repo.application("team", project=team["metadata"]["name"])
    repo.commit({"root": [team, target, child], "team": [_app("web", repo.namespace)]}, wait=False)
    play.running(_app("web", repo.namespace))
    repo.wait_until_ready()
    yield
    play.delete(repo.root)
    play.expects_gone(repo.root, child, team, target)


def webhook_after_uninstall(play: Play) -> Iterator[None]:
    """An uninstall takes a webhook's Pods, but not its Service and its fail-closed configuration."""
    home = play.namespace()
    service = backends.service(play.name, home, "admission")
    registration = backends.admission_webhook(service, "Fail")
    release = play.install(home, [_app("admission", home)])
    play.apply(service, registration)
    yield
    play.uninstall(release)
    play.expects_gone(registration, *release.manifests)


def namespace_behind_an_api(play: Play) -> Iterator[None]:
    """A Namespace holds the backend of an APIService, without which no Namespace can be emptied."""
    backend = backends.install(backends.backend(play.lab, 3, "api"))
    home, tenant = namespace_named(backend.namespace), namespace_named(play.namespace())
    play.namespaces.append(backend.namespace)
    play.cleanup.callback(force_delete, play.lab, backend.dependent)
    yield
    play.delete(home)
    # This one may still go, since Kubernetes takes a moment to notice that the API has failed.
    play.wait_until_gone(home)
    play.delete(tenant)
    play.expects_gone(home, tenant, backend.dependent)


def hook_before_its_account(play: Play) -> Iterator[None]:
    """Helm creates a pre-delete Job before the hook that is its account, and waits for it."""
    home = play.namespace()
    hooks = [job("cleanup", home, pod_spec("janitor", script="true")), *account("janitor", home)]
    release = play.install(home, [_app("web", home), *(hook(obj, "pre-delete") for obj in hooks)])
    yield
    play.uninstall(release)
    play.expects_gone(_app("web", home))


def hook_after_its_rights(play: Play) -> Iterator[None]:
    """A post-delete Job runs under the default account, whose rights were part of the release."""
    home = play.namespace()
    _, role, binding = account(play.name, home, rule("", "nodes", "list"), cluster_wide=True)
    binding["subjects"][0]["name"] = "default"
    cleanup = job("cleanup", home, pod_spec(script="kubectl get nodes"))
    release = play.install(home, [role, binding, hook(cleanup, "post-delete", policy="hook-succeeded")])
    yield
    play.uninstall(release)
    play.expects_gone(role, binding)


def operator_by_hand(play: Play) -> Iterator[None]:
    """Someone deletes an operator's Deployment, and then its resource."""
    home, kind = play.namespace(), play.definition("Broker")
    operator, broker = play.operator(kind, home), resource(kind, "main", home)
    play.apply(*operator, broker)
    play.finalized(broker)
    [pod] = play.lab.api.list("Pod", home)
    yield
    play.delete(operator[-1])
    play.wait_until_gone(pod)
    play.delete(broker)
    play.expects_gone(broker, operator[-1])


def uninstaller_leaves_finalizers(play: Play) -> Iterator[None]:
    """An uninstaller deletes the controller, fails to strip its finalizers, and deletes CRD and Namespace."""
    home, kind = play.namespace(), play.definition("Installer")
    operator, own = play.operator(kind, home), resource(kind, "app", play.namespace())
    play.apply(*operator, own)
    play.finalized(own)
    yield
    play.delete(*reversed(operator), kind, namespace_named(home))
    play.expects_gone(kind, namespace_named(home), *operator)


def namespace_after_uninstall(play: Play) -> Iterator[None]:
    """An operator is uninstalled, and then its Namespace is deleted, with resources that are in no chart."""
    home, kind = play.namespace(), play.definition("Template")
    release = play.install(home, play.operator(kind, home))
    templates = [resource(kind, name, home) for name in ("aws", "azure")]
    play.apply(*templates)
    play.finalized(*templates)
    yield
    play.uninstall(release)
    play.delete(namespace_named(home))
    play.expects_gone(namespace_named(home), *release.manifests)


def hook_of_a_failed_install(play: Play) -> Iterator[None]:
    """A post-install Job has failed, and outlives the uninstall. The next install finds it in the way."""
    home = play.namespace()

    def release(script: str) -> Release:
        hooks = [*account("api-check", home), job("check", home, pod_spec("api-check", script=script))]
        manifests = (hook(obj, "post-install", policy="hook-succeeded") for obj in hooks)
        return Release(play.lab, 3, "issuer", home, [_app("web", home), *manifests])

    failed = release("exit 1")
    failed.install(check=False)
    yield
    play.uninstall(failed)
    play.must(lambda: release("true").install("--timeout=30s", check=False))


def reinstall_with_claim(play: Play) -> Iterator[None]:
    """Someone uninstalls a chart and installs it again, and expects its claim to have stayed."""
    home = play.namespace()
    claim = disk_claim(play.lab, "buckets", home)
    release = play.install(home, [claim, database_on(claim)])
    play.wants_data(claim)
    yield
    play.uninstall(release)
    play.wait_until_gone(claim)
    play.must(lambda: release.install(check=False))


def definitions_under_a_release(play: Play) -> Iterator[None]:
    """An operator's manifests are deleted, with its CRD, while another release has an instance of that."""
    home, tenant, kind = play.namespace(), play.namespace(), play.definition("Issuer")
    operator, issuer = play.operator(kind, home, finalizers=[], external=False), resource(kind, "ca", tenant)
    play.apply(*operator)
    play.install(tenant, [_app("web", tenant), issuer])
    play.wants(issuer)
    yield
    play.delete(kind, namespace_named(home), *operator)


def webhook_after_application(play: Play) -> Iterator[None]:
    """An Application takes a webhook's backend. The Helm hook that would remove the webhook never runs."""
    repo = _argo_repository(play)
    service, store = backends.service(play.name, repo.namespace, "store"), _app("store", repo.namespace)
    application, registration = repo.application("store"), backends.admission_webhook(service, "Fail")
    repo.commit({"store": [service, store]}, wait=False)
    play.apply(application)
    play.running(store)
    repo.wait_until_ready()
    play.apply(registration)
    yield
    play.delete(application)
    play.expects_gone(application, store, registration)


def finalizer_takes_its_own_secret(play: Play) -> Iterator[None]:
    """A finalizer deletes the object that it wraps, and then reads a Secret that has gone with that."""
    home, tenant, kind = play.namespace(), play.namespace(), play.definition("Wrapper", "Cluster")
    wrapped, password = play.lab.api.create(manifest("v1/ConfigMap", "db", tenant)), secret("login", tenant)
    password["metadata"]["ownerReferences"] = [owner_reference(wrapped)]
    details = [{"apiVersion": "v1", "kind": "Secret", "name": "login", "namespace": tenant}]
    wrapper = resource(kind, "db", connectionDetails=details)
    play.apply(password, *play.operator(kind, home, needs=[password], deletes=[wrapped]), wrapper)
    play.finalized(wrapper)
    yield
    play.delete(wrapper)
    play.expects_gone(wrapper, wrapped, password)


def kustomization_renamed_by_hand(play: Play) -> Iterator[None]:
    """Someone deletes a pruning Kustomization in order to create it again under a better name."""
    repo = everything.of(play.lab).flux.shared("1.8").repository()
    target = play.namespace()
    play.namespaces.append(repo.namespace)
    apps = [_app(name, target) for name in ("ingress", "web")]
    repo.commit({"root": [namespace_named(target), *apps]})
    play.running(*apps)
    play.wants(namespace_named(target), *apps)
    yield
    play.delete(repo.root)
    play.wait_until_gone(repo.root)
    play.lab.api.create(repo.kustomization("staging", path="./root"))


REPORTS = [
    Report("operator-framework/operator-sdk#4383", undeploy),
    Report("tigera/operator#2031", network_operator),
    Report("kyma-project/kyma#8751", dashboard_operator),
    Report("1Password/onepassword-operator#55", finalized_deployments),
    Report("openabdev/openab#247", renamed_claim),
    Report("argoproj/argo-cd#19571", cluster_before_application),
    Report("argoproj/argo-cd#1329", project_before_application),
    Report("kai-scheduler/KAI-Scheduler#751", webhook_after_uninstall),
    Report("integr8ly/installation#199", namespace_behind_an_api, alone=True),
    Report("helm/helm#7447", hook_before_its_account),
    Report("helm/helm#11157", hook_after_its_rights),
    Report("redpanda-data/redpanda-operator#89", operator_by_hand),
    Report("fluxcd/terraform-provider-flux#597", uninstaller_leaves_finalizers),
    Report("k0rdent/kcm#887", namespace_after_uninstall),
    Report("cert-manager/cert-manager#4431", hook_of_a_failed_install),
    Report("s3gw-tech/s3gw#301", reinstall_with_claim),
    Report("rancher/rancher#25149", definitions_under_a_release),
    Report("boozallen/aissemble#311", webhook_after_application),
    Report("crossplane-contrib/provider-kubernetes#345", finalizer_takes_its_own_secret),
    Report("fluxcd/flux2#2421", kustomization_renamed_by_hand),
]
