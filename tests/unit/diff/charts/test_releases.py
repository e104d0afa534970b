"""What helm-controller deletes of a rendered chart. Each test has one release for each of its cases."""

import json

import yaml

from tests.support.helm_releases import CLAIM, OFF, WITH_CLAIM, chart_at, own, published, source
from tests.support.repositories import ENCRYPTED, claim, errors, flux, named, obj

KEEP = {"helm.sh/resource-policy": "keep"}
PINNED = {"persistence": {"name": "data"}}


def annotated(annotations):
    return {"persistence": {"annotations": annotations}}


def lost(report):
    return {one["object"]["name"]: one for one in report["findings"] if one["rule"] == "loss"}


def deleted_claims(report):
    claims = (one for one in report["deletes"] if one["object"]["kind"] == "PersistentVolumeClaim")
    return {one["object"]["name"]: one["trigger"] for one in claims}


def namespace(name, **labels):
    return obj(
        "Namespace", name, metadata={"labels": {f"pruneguard.io/{key}": labels[key] for key in labels}}
    )


def test_an_upgrade_or_an_uninstall_deletes_what_is_not_kept(repo):
    patch = yaml.safe_dump([{"op": "add", "path": "/metadata/annotations", "value": KEEP}])
    patched = [{"kustomize": {"patches": [{"patch": patch, "target": {"kind": "PersistentVolumeClaim"}}]}}]
    before = [
        own("off"),
        own("gone", targetNamespace="elsewhere"),
        own("kept", values=annotated(KEEP)),
        own("patched", postRenderers=patched),
        own("suspended", suspend=True),
        own("later", suspend=True),
    ]
    after = [own("off", values=OFF), own("kept", values=OFF), own("later", suspend=True, values=OFF)]

    found = repo.diff({"cluster/all.yaml": before, **chart_at("charts/db")}, {"cluster/all.yaml": after})

    assert deleted_claims(found) == {
        "off-data": "pruned",
        "elsewhere-gone-data": "pruned",
        "later-data": "on-resume",
    }
    assert lost(found).keys() == deleted_claims(found).keys()
    assert "with helm.sh/resource-policy: keep in an earlier commit" in lost(found)["off-data"]["advice"][0]
    assert {one["object"]["name"]: one["because"] for one in found["orphans"]} == {
        **dict.fromkeys(("kept-data", "patched-data"), "marked"),
        **dict.fromkeys(("suspended-data", "suspended-settings"), "suspended"),
    }
    assert found["unchecked"] == found["unknown"] == []


def test_a_new_target_namespace_leaves_behind_what_names_none(repo):
    placed = CLAIM.replace("metadata:\n", "metadata:\n  namespace: {{ .Release.Namespace }}\n")
    charts = chart_at("charts/db") | chart_at("charts/placed", WITH_CLAIM | {"templates/claim.yaml": placed})
    before, after = (
        [own(name, f"charts/{name}", releaseName=name, targetNamespace=target) for name in ("db", "placed")]
        for target in ("old", "new")
    )

    found = repo.diff({"cluster/all.yaml": before, **charts}, {"cluster/all.yaml": after})

    assert deleted_claims(found) == {"placed-data": "reinstalled"}
    assert {one["object"]["name"]: one["because"] for one in found["orphans"]} == dict.fromkeys(
        ("db-data", "db-settings", "placed-settings"), "left-behind"
    )


def test_a_release_is_reached_through_all_that_it_reads(repo):
    def taking(name, **entry):
        return own(
            name,
            valuesFrom=[{"kind": "ConfigMap", "name": name, **entry}],
            values=entry and {"persistence": {"enabled": True}},
        )

    def tree(enabled):
        values = json.dumps({"persistence": {"enabled": enabled}})
        holders = {
            "whole": {"values.yaml": values},
            "path": {"on": json.dumps(enabled)},
            "beaten": {"v": values},
        }
        return {
            "values/all.yaml": [obj("ConfigMap", name, "shop", data=data) for name, data in holders.items()],
            "shared/prod.yaml": values,
            "charts/edited/templates/claim.yaml": CLAIM if enabled else "",
        }

    apps = {
        "whole": taking("whole"),
        "path": taking("path", valuesKey="on", targetPath="persistence.enabled"),
        "beaten": taking("beaten", valuesKey="v"),
        "file": own("file", chart={"valuesFiles": ["charts/db/values.yaml", "./shared/prod.yaml"]}),
        "edited": own("edited", "./charts/edited"),
    }
    before = {f"{name}/release.yaml": one for name, one in apps.items()} | chart_at("charts/db")
    before |= chart_at("charts/edited") | {"cluster/all.yaml": [flux(name) for name in (*apps, "values")]}
    repo.commit(before | tree(True))

    for path, content in tree(False).items():
        repo.write(tree(True) | {path: content})
        causes = {name: one["file"] for name, one in lost(repo.report()).items()}
        names = {"values": ["whole", "path"], "shared": ["file"], "charts": ["edited"]}[
            path.partition("/")[0]
        ]
        assert causes == {f"{name}-data": path for name in names}


def test_hooks_and_crds_are_no_part_of_a_release(repo):
    crd = obj("CustomResourceDefinition", "gears.example.com", api_version="apiextensions.k8s.io/v1")
    crd["spec"] = {
        "group": "example.com",
        "names": {"kind": "Gear", "plural": "gears"},
        "scope": "Namespaced",
    }
    job = obj("Job", "wipe", api_version="batch/v1", metadata={"annotations": {"helm.sh/hook": "pre-delete"}})
    each_time, once = ({"helm.sh/hook": events} for events in ("pre-install,pre-upgrade", "pre-install"))
    before = {
        "cluster/all.yaml": [
            own("again", values=annotated(each_time)),
            own("once", values=annotated(once)),
            own("turned"),
            own("gone", "charts/wiping", values=annotated(once)),
            own("operator", "charts/operator"),
            own("user", "charts/user"),
        ],
        **chart_at("charts/user", {"templates/gear.yaml": obj("Gear", "big", api_version="example.com/v1")}),
        **chart_at("charts/db"),
        **chart_at("charts/wiping", WITH_CLAIM | {"templates/job.yaml": job}),
        **chart_at("charts/operator", {"templates/crd.yaml": crd}),
    }
    after = {
        "cluster/all.yaml": [
            own("again", values=annotated(each_time) | {"image": "new"}),
            own("once", values=annotated(once) | {"image": "new"}),
            own("turned", values=annotated(once)),
            own("operator", "charts/operator"),
            own("user", "charts/user"),
        ],
        "charts/operator/templates/crd.yaml": None,
        "charts/operator/crds/crd.yaml": crd,
    }

    found = repo.diff(before, after)

    assert deleted_claims(found) == {"again-data": "hook", "turned-data": "pruned"}
    assert [(one["object"]["name"], one["because"]) for one in found["orphans"]] == [
        ("gone-data", "not-in-release")
    ]
    assert named(found["unchecked"]) == ["CustomResourceDefinition/gears.example.com"]
    assert "Gear/big" in named(found["deletes"])
    assert "Job/wipe" in named(found["unknown"])


def test_no_hook_runs_for_an_edit_of_a_value_that_is_overridden(repo):
    def held(content):
        return {"cluster/held.yaml": obj("ConfigMap", "held", "shop", data={"values.yaml": content})}

    values = annotated({"helm.sh/hook": "pre-install,pre-upgrade"}) | {"image": {"tag": "inline"}}
    db = own("db", values=values, valuesFrom=[{"kind": "ConfigMap", "name": "held"}])
    files = {"cluster/db.yaml": db, **chart_at("charts/db"), **held("image: {tag: old}")}

    assert errors(repo.diff(files, held("image: {tag: new}  # a comment"))) == []
    repo.write(held("image: {tag: old, 1: null, day: 2026-01-01}"))
    assert errors(repo.report()) == ["loss PersistentVolumeClaim/db-data"]


def test_an_edit_counts_among_values_that_have_several_documents(repo):
    def held(name, content):
        data = {"values.yaml": f"{content}\n---\n"}
        return {f"cluster/{name}.yaml": obj("ConfigMap", name, "shop", data=data)}

    db = own("db", valuesFrom=[{"kind": "ConfigMap", "name": name} for name in ("first", "last")])
    files = {"cluster/db.yaml": db, **chart_at("charts/db"), **held("first", "a: 1"), **held("last", "b: 1")}

    assert errors(repo.diff(files, held("first", json.dumps(OFF)))) == ["loss PersistentVolumeClaim/db-data"]


def test_the_claims_of_a_stateful_set_go_as_its_policy_says(repo):
    stateful_set = """apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Values.name | default .Release.Name }}}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  podManagementPolicy: {{ .Values.order | default "OrderedReady" }}
  persistentVolumeClaimRetentionPolicy: {{ .Values.policy | default dict | toJson }}
  volumeClaimTemplates: [{metadata: {name: data}}]
""".replace("}}}", "}} }")
    owning, scaling = ({"policy": {when: "Delete"}} for when in ("whenDeleted", "whenScaled"))
    remedy = {"remediation": {"retries": 1, "strategy": "uninstall"}}
    orphaning = {"uninstall": {"deletionPropagation": "orphan"}}
    before = [
        own("orphans", values=owning, **orphaning),
        own("renamed", values=owning),
        own("drops", values=owning, **orphaning),
        own("retains"),
        own("owns", values=owning),
        own("scales", values=scaling | {"replicas": 2}),
        own("fails", values=owning, upgrade=remedy),
    ]
    after = [
        own("renamed", values=owning, releaseName="new", **orphaning),
        own("drops", values=owning | {"name": "other"}, **orphaning),
        own("scales", values=scaling),
        own("fails", values=owning | {"order": "Parallel"}, upgrade=remedy),
    ]
    chart = chart_at("charts/db", {"templates/set.yaml": stateful_set})

    found = repo.diff({"cluster/all.yaml": before, **chart}, {"cluster/all.yaml": after})

    assert lost(found).keys() == {"data-owns-0", "data-scales-1", "data-fails-0", "data-drops-0"}


def test_the_roots_that_an_unchanged_chart_makes_are_followed(repo):
    files = {"cluster/all.yaml": flux("platform"), "platform/all.yaml": own("apps", "charts/apps")}
    files |= chart_at("charts/apps", {"templates/shop.yaml": flux("shop")})

    found = repo.diff(files | {"shop/all.yaml": claim("data", "shop")}, {"shop/all.yaml": ""})

    assert (errors(found), found["unknown"]) == (["loss PersistentVolumeClaim/data"], [])


def test_an_unchanged_chart_that_may_make_roots_is_unknown_until_it_is_fetched(repo, server):
    server.publish("sync", "1.0.0", {"templates/shop.yaml": json.dumps(flux("shop"), indent=1)})
    sync = published("sync", "1.0.0", "sync", values={"kustomization": {"path": "./shop"}})
    files = {"cluster/all.yaml": flux("platform"), "shop/all.yaml": claim("data", "shop")}
    files["platform/all.yaml"] = [sync, source("HelmRepository", url=server.url)]

    offline = repo.diff(files, {"shop/all.yaml": ""})

    assert (offline["findings"], named(offline["unknown"])) == ([], ["HelmRelease/sync"])
    assert errors(repo.report("--fetch")) == ["loss PersistentVolumeClaim/data"]


def test_neither_the_name_of_a_chart_nor_that_of_a_kind_hides_an_object(repo):
    listed = obj("PrefixList", "office", api_version="example.com/v1")
    chart = chart_at("charts/crds", WITH_CLAIM | {"templates/list.yaml": listed})

    found = repo.diff({"cluster/all.yaml": own("db", "charts/crds"), **chart}, {"cluster/all.yaml": ""})

    assert {"PersistentVolumeClaim/db-data", "PrefixList/office"} <= set(named(found["deletes"]))


def test_random_names_and_lookups_give_no_false_loss(repo):
    random = CLAIM.replace('"-data"', '"-" (randAlphaNum 8 | lower)')
    asking = '{{ if lookup "v1" "PersistentVolumeClaim" "shop" "old" }}\n' + CLAIM + "{{ end }}"
    steady = '{{ $old := lookup "v1" "PersistentVolumeClaim" "shop" "old" }}\n' + CLAIM
    templates = {"random": random, "asks": CLAIM, "steady": steady}
    before = {"cluster/all.yaml": [own(name, f"charts/{name}") for name in templates]}
    before["cluster/gone.yaml"] = own("gone", "charts/random")
    for name, template in templates.items():
        before |= chart_at(f"charts/{name}", WITH_CLAIM | {"templates/claim.yaml": template})
    after = {
        "cluster/all.yaml": [
            own("random", "charts/random", values={"image": "new"}),
            own("asks", "charts/asks"),
            own("steady", "charts/steady", values=OFF),
        ],
        "cluster/gone.yaml": None,
        "charts/asks/templates/claim.yaml": asking,
    }
    before["cluster/gone.yaml"]["metadata"]["namespace"] = "other"

    assert errors(repo.diff(before, after)) == [
        "loss PersistentVolumeClaim/random-name-1-in-claim.yaml",
        "loss PersistentVolumeClaim/steady-data",
        "unchecked PersistentVolumeClaim/asks-data",
    ]


def test_hidden_values_leave_a_delete_unchecked_and_no_secret_reaches_the_report(repo):
    def taking(name, **entry):
        return own(name, valuesFrom=[{"kind": "Secret", "name": "sealed", **entry}], values=OFF)

    secrets = [
        obj("Secret", "sealed", "shop", stringData={"values.yaml": ENCRYPTED.format("a")}),
        obj("Secret", "plain", "shop", stringData={"values.yaml": "password: hunter2"}),
    ]
    fails = own("fails", "charts/failing", valuesFrom=[{"kind": "Secret", "name": "plain"}])
    before = {
        "cluster/secrets.yaml": secrets,
        "cluster/all.yaml": [taking("whole"), taking("password", targetPath="auth.password"), fails],
        **chart_at("charts/db"),
        **chart_at("charts/failing", {"templates/check.yaml": "{{ fail .Values.password }}"}),
    }

    found = repo.diff(before, {"cluster/all.yaml": ""})

    assert errors(found) == ["unchecked HelmRelease/fails", "unchecked HelmRelease/whole"]
    assert "failing/templates/check.yaml:1" in found["unchecked"][0]["detail"]
    assert "hunter2" not in json.dumps(found)


def test_a_hand_over_is_promised_only_where_the_webhook_gives_it(repo):
    def pinned(name, space, **spec):
        return own(name, namespace=space, values=PINNED, **spec)

    cases = {
        "renamed": ([pinned("old", "renamed")], [pinned("new", "renamed")]),
        "reinstalled": ([pinned("db", "reinstalled")], [pinned("db", "reinstalled", releaseName="new")]),
        "unpacked": ([pinned("db", "unpacked")], [claim("data", "unpacked")]),
        "packed": ([claim("data", "packed")], [pinned("db", "packed")]),
        "dropped": (
            [pinned("a", "dropped")],
            [own("a", namespace="dropped", values=OFF), pinned("b", "dropped")],
        ),
        "refused": (
            [pinned("old", "refused")],
            [pinned("new", "refused", install={"disableTakeOwnership": True})],
        ),
        "other-claim": (
            [own("db", namespace="other-claim")],
            [own("db", namespace="other-claim", releaseName="new")],
        ),
        "audited": ([pinned("db", "audited")], [pinned("db", "audited", releaseName="new")]),
    }
    spaces = [namespace(name, mode="audit" if name == "audited" else "enforce") for name in cases]
    before, after = ({f"cluster/{name}.yaml": pair[side] for name, pair in cases.items()} for side in (0, 1))

    found = repo.diff(before | {"cluster/spaces.yaml": spaces} | chart_at("charts/db"), after)

    about_claims = (one for one in found["findings"] if one["object"]["kind"] == "PersistentVolumeClaim")
    assert {one["object"]["namespace"]: (one["level"], one["rule"]) for one in about_claims} == {
        **dict.fromkeys(("renamed", "reinstalled", "unpacked", "packed"), ("warning", "move")),
        **dict.fromkeys(("dropped", "refused"), ("error", "move")),
        **dict.fromkeys(("other-claim", "audited"), ("error", "loss")),
    }


def test_an_unchanged_release_is_rendered_if_it_moves_or_its_namespace_goes(repo):
    before = {
        "cluster/all.yaml": [flux("old"), flux("new"), flux("app")],
        "cluster/spaces.yaml": [namespace("shop", mode="enforce"), namespace("doomed")],
        "old/release.yaml": own("moved"),
        "new/empty.yaml": "",
        "app/release.yaml": own("db", targetNamespace="doomed"),
        **chart_at("charts/db"),
    }
    after = {
        "cluster/spaces.yaml": [namespace("shop", mode="enforce")],
        "old/release.yaml": "",
        "new/release.yaml": own("moved"),
    }

    found = repo.diff(before, after)

    assert lost(found).keys() == {"doomed-db-data"}
    assert [(named(one["risks"]), one["enforced"]) for one in found["moves"]] == [
        (["PersistentVolumeClaim/moved-data"], True)
    ]


def test_a_loss_that_is_exempt_from_protection_fails_no_check(repo):
    exempt = {"labels": {"pruneguard.io/protect": "false"}}
    claims = [claim("cache", "shop", metadata=exempt), claim("scratch", "lab"), claim("data", "shop")]
    before = {"cluster/claims.yaml": claims, "cluster/spaces.yaml": namespace("lab", protect="false")}

    found = repo.diff(before, {"cluster/claims.yaml": None})

    assert {name: one["level"] for name, one in lost(found).items()} == {
        "cache": "warning",
        "scratch": "warning",
        "data": "error",
    }
