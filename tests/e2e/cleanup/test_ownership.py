"""What pruneguard stores belongs to the owner ConfigMap that exists now."""

from lab.api import address
from lab.scenarios.helm.chartparts import manifest
from lab.wait import wait_for
from tests.support.charts import release_json
from tests.support.releases import made_up_record


def test_once_the_owner_is_recreated_what_is_stored_names_the_new_one(lab, start_guard):
    def owners(*objects):
        return {
            owner["uid"] for obj in objects if obj for owner in obj["metadata"].get("ownerReferences", ())
        }

    def wait_until_owned(kind, name):
        wait_for(lambda: owners(lab.api.get(kind, name, home)) == {uid}, f"the {kind} to name the new owner")

    home, tenant = lab.namespace("home"), lab.namespace("tenant", "enforce")
    owner = manifest("v1", "ConfigMap", "owner", home)
    lab.api.create(owner)
    guard = start_guard("--owner-config-map", "owner", namespace=home)
    record = release_json([], "app", tenant)
    lab.api.create(made_up_record(tenant, "app", "deployed", record))

    lab.api.delete(*address(owner))
    uid = lab.api.create(owner)["metadata"]["uid"]

    wait_until_owned("Secret", "pruneguard-tls")
    wait_until_owned("Lease", "pruneguard")
    lab.api.update(made_up_record(tenant, "app", "uninstalling", record))
    labels = "pruneguard.io/record=uninstall"
    stored = wait_for(lambda: lab.api.list("ConfigMap", home, labels=labels), "the record of the uninstall")
    assert owners(*stored) == {uid}
    guard.close()
    for namespace in (home, tenant):
        lab.api.delete("Namespace", namespace)
