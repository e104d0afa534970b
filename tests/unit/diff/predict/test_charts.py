"""What a change does to a HelmRelease, as far as that shows without its chart."""

import pytest

from tests.support.repositories import errors, flux, obj, release

SOURCES = "source.toolkit.fluxcd.io/v1"


def using(source, kind="OCIRepository", **spec):
    return {"app/db.yaml": release("db", chartRef={"kind": kind, "name": source}, **spec)}


def oci(name, path):
    url = f"oci://registry.example.com/{path}"
    return {f"sources/{name}.yaml": obj("OCIRepository", name, "shop", SOURCES, spec={"url": url})}


def indexed(chart):
    return {"chart": chart, "sourceRef": {"kind": "HelmRepository", "name": "index"}}


BEFORE = {
    "cluster/all.yaml": [flux("app"), flux("sources")],
    "sources/chart.yaml": obj("HelmChart", "listed", "shop", SOURCES, spec=indexed("mysql")),
    **oci("first", "charts/postgres"),
    **oci("second", "charts/mysql"),
    **using("first"),
}
SWAPS = {
    "its source names another chart": (oci("first", "charts/mysql"), ["sources/first.yaml"]),
    "it names the source of another chart": (using("second"), ["app/db.yaml"]),
    "it names a HelmChart of another chart": (using("listed", "HelmChart"), ["app/db.yaml"]),
    "it names another chart itself": (
        {"app/db.yaml": release("db", chart={"spec": indexed("mysql")})},
        ["app/db.yaml"],
    ),
    "the same chart comes from a mirror": (oci("first", "mirror/postgres/"), []),
    "the same chart comes from an index": (
        {"app/db.yaml": release("db", chart={"spec": indexed("postgres")})},
        [],
    ),
    "its new source is not in Git": (using("unseen"), []),
    "it asks for an update in place": (
        using("second", upgrade={"chartNameChangeStrategy": "InPlaceUpdate"}),
        [],
    ),
}


@pytest.mark.parametrize(("after", "causes"), SWAPS.values(), ids=SWAPS)
def test_a_release_is_uninstalled_if_its_chart_gets_another_name(repo, after, causes):
    found = repo.diff(BEFORE, after)

    assert [(one["trigger"], one["file"]) for one in found["deletes"]] == [
        ("reinstalled", file) for file in causes
    ]
    assert errors(found) == ["unchecked HelmRelease/db"] * len(causes)


def test_an_operator_that_goes_with_its_resources_is_not_taken_for_safe(repo):
    objects = [
        release("widget-operator"),
        release("widgetry"),
        release("helm-exporter"),
        obj("Gear", "big", "shop", "parts.widget.io/v1"),
        obj("Dashboard", "sales", "shop", "example.com/v1"),
    ]

    found = repo.diff({"cluster/all.yaml": objects}, {"cluster/all.yaml": ""})

    doubts = {one["object"]["name"]: one["detail"] for one in found["unknown"]}
    assert [name for name, detail in doubts.items() if "controller" in detail] == ["widget-operator"]
    assert "the controller of Gear shop/big." in doubts["widget-operator"]
