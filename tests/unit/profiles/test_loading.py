"""A bad profile is named with its file and field, and the others load."""

import pytest

from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import BadProfile, load_folder, parse_profiles

HEAD = "version: 1\nname: mine\n"
NEED = HEAD + "needs: [{kind: Widget.example.com, reason: it needs, provider: {kind: Secret, name: '%s'}}]\n"
BOMB = "a: &a [x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("version: 2\nname: x", "version: Input should be 1", id="a later format"),
        pytest.param(HEAD + "neds: []", "neds: Extra inputs", id="a misspelt field"),
        pytest.param(
            NEED % "{spec..name}", "needs.0.provider.name.0: 'spec..name' is not a field", id="a bad path"
        ),
        pytest.param(NEED % "{spec.name", "unmatched brace", id="an open brace"),
        pytest.param(NEED.replace("Widget.example.com", "widgets") % "x", "needs.0.kind.0", id="a plural"),
        pytest.param(
            NEED.replace("Widget.example.com", "Secret") % "{data.key}",
            "only the metadata of a Secret",
            id="a rule that reads a Secret's data",
        ),
        pytest.param(HEAD + "needs: [\n", "line 3", id="broken YAML"),
        pytest.param("- 1", "the document", id="a list"),
        pytest.param(BOMB, "aliases expand too far", id="an alias bomb"),
        pytest.param("- " * 5000, "nested too deeply", id="deep nesting"),
        pytest.param("#" * 300_000, "larger than 256 KiB", id="an oversized file"),
    ],
)
def test_the_error_is_one_line_that_names_the_cause(content, message):
    with pytest.raises(BadProfile, match=r"^profile mine\.yaml: [^\n]+$") as raised:
        parse_profiles("mine.yaml", content.encode())
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("written", "right"),
    [
        *((written, "Secret") for written in ("SECRET", "secret", "secrets", "Secrets")),
        ("Configmap", "ConfigMap"),
        ("Deployment", "Deployment.apps"),
        ("deployments.apps", "Deployment.apps"),
    ],
)
@pytest.mark.parametrize(
    ("rules", "field"),
    [
        ("uses: [{kind: %s, provider: {kind: A.b, name: x}}]", "uses.0.kind.0"),
        ("uses: [{kind: A.b, provider: {kind: %s, name: x}}]", "uses.0.provider.kind"),
        ("cascades: [{kind: A.b, takes: {kind: %s, name: x}}]", "cascades.0.takes.kind"),
        ("controllers: [{name: x, finalizers: x, kinds: %s, workload: {name: x}}]", "controllers.0.kinds.0"),
    ],
)
def test_a_misspelt_well_known_kind_is_given_its_right_spelling(rules, field, written, right):
    with pytest.raises(BadProfile) as raised:
        parse_profiles("mine.yaml", (HEAD + rules % written).encode())
    assert str(raised.value) == f"profile mine.yaml: {field}: {written!r} would never match: write {right}"


@pytest.mark.parametrize("kind", ["Deployment, group: apps", "Secrets.example.com", "Job.batch.volcano.sh"])
def test_a_well_known_name_loads_with_a_group(kind):
    (profile,) = parse_profiles("mine.yaml", (NEED.replace("Secret", kind) % "x").encode())
    assert profile.needs[0].provider.kind == (kind.partition(",")[0],)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_reads_the_same_as_windows_saves_it(encoding):
    content = NEED % "{spec.name}"
    saved = f"---\n{content}---\n".replace("\n", "\r\n").encode(encoding)
    assert parse_profiles("a", saved) == parse_profiles("a", content.encode())


def test_one_bad_file_leaves_the_others_working(tmp_path):
    (tmp_path / "good.yaml").write_text(NEED % "x")
    (tmp_path / "bad.yml").write_text("name: x")
    (tmp_path / "README.md").write_text("not a profile")
    loaded = load_folder(tmp_path)
    assert list(loaded.profiles) == ["good.yaml"]
    assert list(loaded.errors) == ["bad.yml"]


def test_a_profile_replaces_the_built_in_one_of_its_name():
    organization = "Organization.security.giantswarm.io"
    assert organization in Catalog().root_kinds
    assert organization not in Catalog(parse_profiles("a", b"{version: 1, name: giantswarm}")).root_kinds
