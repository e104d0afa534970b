"""What a tenant has deployed goes with it, because the account that Flux impersonates stays until then."""

import contextlib
from functools import partial

import pytest

from lab import verdicts
from lab.api import address
from lab.flux.objects import HOME
from lab.scenarios.helm.chartparts import deployment, pod_spec
from lab.scenarios.objects import exists, wait_until_gone
from lab.wait import wait_for
from tests.e2e.flux.commits import finalized, goes_after, is_live, namespace, repository
from tests.e2e.flux.contents import config, tenant
from tests.e2e.flux.fluxes import FLUXES
from tests.support.releases import side_by_side

pytestmark = pytest.mark.parametrize("flux", [one for one in FLUXES if "1.9" in one.id], indirect=True)


def test_a_namespace_goes_only_after_its_release_elsewhere_is_uninstalled(lab, guard, flux, referee):
    home = lab.api.create(namespace())
    name = home["metadata"]["name"]
    with repository(lab, flux) as repo:
        account, binding = tenant(repo)
        account["metadata"]["namespace"] = binding["subjects"][0]["namespace"] = name
        for obj in (account, binding, binding | {"metadata": {"name": "tenant", "namespace": name}}):
            lab.api.create(obj)
        data = referee.watched(config(repo))
        release = finalized(repo.helm_release("app", repo.chart("app", [data]), name))
        release["spec"] |= {"serviceAccountName": "tenant", "targetNamespace": repo.namespace}
        lab.api.create(release)
        wait_for(lambda: repo.ready(release).get("status") == "True", "the release to be installed")
        verdicts.wait_for_verdict(lab, account, "deny")
        referee.refuse(data)

        lab.api.delete(*address(home))

        def denied():
            events = (one for one in guard.logs() if one.get("verdict") == "deny" and not one["dry_run"])
            return {one["kind"] for one in events if one["namespace"] == name}

        wait_for(lambda: {"Secret", "ServiceAccount"} <= denied(), "the namespace controller's first pass")
        referee.allow(data)
        wait_until_gone(lab, release, data, home)


@contextlib.contextmanager
def with_default_account(lab, flux):
    """Controllers that run with the flag, and their Deployments, from which pruneguard reads it."""
    pod = pod_spec(args=["--default-service-account=tenant"])
    with contextlib.ExitStack() as stack:
        for name in ("kustomize-controller", "helm-controller"):
            workload = deployment(name, HOME, pod)
            workload["spec"]["replicas"] = 0
            stack.callback(lab.api.delete, *address(lab.api.create(workload)))
        yield stack.enter_context(flux.private(default_account="tenant"))


def test_the_default_account_stays_until_the_tenants_objects_have_gone(lab, guard, flux, referee):
    def remove_tenant(locked_down, kind):
        with repository(lab, locked_down) as repo:
            flux_account, flux_binding = tenant(repo, "platform")
            for obj in (flux_account, flux_binding):
                lab.api.create(obj)
            repo.root["spec"]["serviceAccountName"] = "platform"
            (account, binding), data = tenant(repo), referee.watched(config(repo))
            is_helm = kind == "HelmRelease"
            app = finalized(
                repo.helm_release("app", repo.chart("app", [data])) if is_helm else repo.kustomization("app")
            )
            repo.commit({"root": [account, binding], "app": [data]})
            repo.commit({"root": [account, binding, app], "app": [data]})
            verdicts.wait_for_verdict(lab, account, "deny")
            referee.refuse(data)

            repo.commit({"root": []}, wait=False)

            wait_for(lambda: referee.deletes(data) and repo.inventory(repo.root) == [], "the first attempt")
            assert is_live(lab, account, binding)
            referee.allow(data)
            repo.reconcile(app, wait=False)
            goes_after(lab, app, account, binding)
            assert not exists(lab, data)

    with with_default_account(lab, flux) as locked_down:
        side_by_side(
            *(partial(remove_tenant, locked_down, kind) for kind in ("Kustomization", "HelmRelease"))
        )
