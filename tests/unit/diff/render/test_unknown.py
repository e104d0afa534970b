"""What Git does not show is listed, is not taken for removed, and does not hide its neighbours."""

import base64

import pytest

from tests.support.repositories import (
    ENCRYPTED,
    body,
    causes,
    claim,
    flux,
    git_source,
    obj,
    of,
    paths,
    reasons,
    taking,
    unknown_in,
)

REMOTE = "ssh://git@127.0.0.1/fleet/base?ref=v1"
DATA = "https://example.com/dashboard.json"


def doubts(found):
    return {each.object.ref.name: each.doubt.reason.value for each in found.maybe_removed}


def sops_secret(**ciphertexts):
    data = {name: ENCRYPTED.format(text) for name, text in ciphertexts.items()}
    return obj("Secret", "secrets", "flux-system", stringData=data, sops={"mac": ENCRYPTED.format("mac")})


def test_variables_come_from_git_in_the_order_of_flux_and_the_rest_stay_as_written(repo):
    holders = ("Secret/secrets", "ConfigMap/settings", "Secret/plain")
    head = repo.render(
        {
            "cluster/all.yaml": [
                flux("app", postBuild=taking(*holders, C="inline")),
                flux("absent", "./defaults", postBuild=taking("Secret/absent")),
                flux("none", "./defaults", postBuild=taking()),
                flux("always", "./defaults", postBuild={"substituteStrategy": "Always"}),
                sops_secret(A="x", HIDDEN="x"),
                obj("ConfigMap", "settings", "flux-system", data={"A": "map", "B": "map", "C": "map"}),
                obj("Secret", "plain", "flux-system", data={"B": base64.b64encode(b"secret").decode()}),
            ],
            "app/all.yaml": [
                claim("${A}-${B}-${C}"),
                claim("hidden", spec={"a": "${A} ${HIDDEN%%.*} ${HIDDEN:=default}"}),
                claim("${A}-${MISSING}"),
            ],
            "defaults/a.yaml": claim("${NAME:=default}"),
        }
    )
    assert paths(head, "app") == ["hidden", "map-${MISSING}", "map-secret-inline"]
    assert body(head, "app", "hidden")["spec"] == {"a": "map ${HIDDEN%%.*} ${HIDDEN:=default}"}
    assert [paths(head, name) for name in ("absent", "none", "always")] == [
        ["default"],
        ["${NAME:=default}"],
        ["default"],
    ]
    assert reasons(unknown_in(head)) == [
        ("absent-variables", "default"),
        ("encrypted", "hidden"),
        ("missing-variable", "map-${MISSING}"),
    ]
    assert "sops" not in body(head, "flux-system", "secrets")


def test_an_unknown_name_casts_doubt_only_on_what_it_could_be(repo):
    def claims(*names):
        return [claim(name) for name in names]

    found = repo.compare(
        {
            "cluster/all.yaml": flux("app", postBuild=taking("Secret/secrets")),
            "cluster/secrets.yaml": sops_secret(SAME="1", ROTATED="1"),
            "app/all.yaml": claims("kept-${SAME}", "rotated-${ROTATED}", "data-prod", "gone", "lost-${SAME}"),
        },
        {
            "cluster/secrets.yaml": sops_secret(SAME="1", ROTATED="2"),
            "app/all.yaml": claims("kept-${SAME}", "rotated-${ROTATED}", "data-${SAME}"),
        },
    )
    assert sorted(causes(found.removed)) == ["gone", "lost-${SAME}"]
    assert doubts(found) == {"rotated-${ROTATED}": "encrypted", "data-prod": "encrypted"}
    assert causes(found.maybe_removed)["rotated-${ROTATED}"] == "cluster/secrets.yaml:1"
    assert all(each.object.name != "kept-${SAME}" for each in found.unknown)


def test_an_unknown_value_stays_unknown_in_a_child(repo):
    children = [flux(name, "./app", postBuild=taking(NAME=f"{name}-${{ID}}")) for name in ("a", "b")]
    head = repo.render(
        {
            "cluster/all.yaml": flux("parent", postBuild=taking("ConfigMap/absent")),
            "parent/all.yaml": [*children, flux("lost", "./${ID}")],
            "app/a.yaml": claim("${NAME^^}"),
        }
    )
    a, b = (found for name in ("a", "b") for found in of(head, name).objects.values())
    assert (a.ref.name, a.ref == b.ref, a.identity == b.identity) == ("${NAME^^}", True, False)
    assert (of(head, "lost").objects, reasons(of(head, "lost").unknown)) == (
        None,
        [("missing-variable", "lost")],
    )


def test_an_unknown_target_namespace_may_be_the_old_one(repo):
    found = repo.compare(
        {
            "cluster/all.yaml": flux("parent", postBuild=taking("ConfigMap/absent")),
            "parent/app.yaml": flux("app", targetNamespace="prod"),
            "app/a.yaml": claim("a"),
        },
        {"parent/app.yaml": flux("app", targetNamespace="${STAGE}")},
    )
    assert (found.removed, doubts(found)) == ([], {"a": "missing-variable"})


def test_what_lies_below_a_kustomization_that_becomes_unknown_is_not_removed(repo):
    found = repo.compare(
        {"cluster/a.yaml": flux("parent"), "parent/child.yaml": flux("child"), "child/a.yaml": claim("a")},
        {"cluster/a.yaml": flux("parent", source="elsewhere")},
    )
    assert (found.removed, doubts(found)) == ([], {"child": "other-source", "a": "other-source"})
    assert reasons(found.unknown) == [("other-source", "parent")]


@pytest.mark.parametrize(
    ("key", "generator", "removed"),
    [
        pytest.param("configMapGenerator", {"files": [f"a.json={DATA}", "b.json"]}, ["b"], id="a ConfigMap"),
        pytest.param("secretGenerator", {"envs": [DATA]}, ["b"], id="a Secret"),
        pytest.param("configMapGenerator", {"files": [DATA], "behavior": "merge"}, [], id="unless it merges"),
    ],
)
def test_a_generator_with_data_at_a_url_hides_no_neighbour(repo, key, generator, removed):
    files = {
        "cluster/app.yaml": flux("app"),
        "app/kustomization.yaml": {"resources": ["all.yaml"], key: [{"name": "charts"} | generator]},
        "app/all.yaml": [claim("a"), claim("b")],
        "app/b.json": "{}",
    }

    found = repo.compare(files, {"app/all.yaml": claim("a")})

    assert (list(causes(found.removed)), reasons(found.unknown)) == (removed, [("remote-base", "app")])


def test_an_object_that_a_generator_with_a_url_takes_over_is_not_removed(repo):
    generator = {"name": "charts", "files": [DATA], "options": {"disableNameSuffixHash": True}}

    found = repo.compare(
        {"cluster/app.yaml": flux("app"), "app/all.yaml": [claim("a"), obj("ConfigMap", "charts")]},
        {
            "app/kustomization.yaml": {"resources": ["all.yaml"], "configMapGenerator": [generator]},
            "app/all.yaml": claim("a"),
        },
    )

    assert (found.removed, doubts(found)) == ([], {"charts": "remote-base"})


def test_a_remote_base_hides_no_neighbour_but_a_new_one_may_hold_what_is_gone(repo):
    def settings(*resources):
        return {"resources": list(resources), "patches": [{"path": "for-remote.yaml"}]}

    files = {f"cluster/{name}.yaml": claim(name) for name in ("a", "b", "for-remote")}
    found = repo.compare(
        files | {"cluster/kustomization.yaml": settings(REMOTE, "a.yaml", "b.yaml")},
        {"cluster/kustomization.yaml": settings(REMOTE, "a.yaml")},
    )
    assert (list(causes(found.removed)), reasons(found.unknown)) == (["b"], [("remote-base", "flux-system")])
    found = repo.compare({}, {"cluster/kustomization.yaml": settings(REMOTE.replace("v1", "v2"))})
    assert (found.removed, doubts(found)) == ([], {"a": "remote-base"})


def test_an_unknown_is_reported_when_the_change_touches_what_decides_it(repo):
    def release(name):
        spec = {"chartRef": {"kind": "OCIRepository", "name": name}}
        return obj("HelmRelease", name, "flux-system", "helm.toolkit.fluxcd.io/v2", spec=spec)

    def cluster(version):
        chart = obj(
            "OCIRepository",
            "bumped",
            "flux-system",
            "source.toolkit.fluxcd.io/v1",
            spec={"ref": {"tag": version}},
        )
        return {
            "cluster/sources.yaml": [
                chart,
                *(git_source(n, f"x/{n}", ref={"tag": version}) for n in ("moved", "flux-system")),
            ],
        }

    fixed = [release("bumped"), release("same"), flux("moved", source="moved"), flux("still", source="still")]
    found = repo.compare(cluster("v1") | {"cluster/all.yaml": fixed}, cluster("v2"))
    assert reasons(found.unknown) == [
        ("chart", "bumped"),  # at each side's tag
        ("chart", "bumped"),
        ("other-source", "flux-system"),
        ("other-source", "moved"),  # at each side's tag
        ("other-source", "moved"),
        ("other-source", "still"),
    ]
    assert (of(found.head, "moved").changed, of(found.head, "still").changed) == (True, False)


def test_what_only_a_key_or_helm_would_show_is_listed(repo):
    settings = {
        "resources": ["a.yaml", "sealed.yaml"],
        "secretGenerator": [{"name": "made", "envs": ["secret.env"]}],
        "helmCharts": [{"name": "db", "repo": "http://127.0.0.1/charts"}],
    }
    head = repo.render(
        {
            "cluster/kustomization.yaml": settings,
            "cluster/a.yaml": claim("a"),
            "cluster/sealed.yaml": obj("Secret", ENCRYPTED.format("name")),
            "cluster/secret.env": f"KEY={ENCRYPTED.format('x')}",
        }
    )
    a, made = paths(head, "flux-system")
    assert a == "a"
    assert reasons(unknown_in(head)) == [
        ("chart", "flux-system"),
        ("encrypted", "flux-system"),
        ("encrypted", made),
    ]
