"""Ignore patterns leave out the same files as in `flux build artifact`."""

import csv
import io
import os
import random
import subprocess
import tarfile

import pytest

from lab.binaries import binary
from webhook.diff.render.ignore import ignorer

SETS = int(os.environ.get("PRUNEGUARD_RANDOM_PATTERNS", "15"))
FOLDERS = ("", "apps/", "apps/db/", "apps/web/", "apps/web/db/", "apps/apps/db/apps/", "cluster/", "a b/[x]/")
FILES = sorted(folder + name for folder in FOLDERS for name in ("a.yaml", "b.yml", "web.txt", ".x", "c"))
NAMES = ("apps", "apps", "db", "web", "cluster", "a.yaml", "c", "a b", "*", "*", "**", "**", "*.yaml", "a*")
ODD_NAMES = ("?", "*b*", "[a-c]*", "[^a]*", "[!a]*", "[z-a]", "a**", "[", "\\[x]", "c\\", "", "[]c]", "#c")


def random_patterns(seed):
    rng = random.Random(seed)

    def pattern():
        names = [
            rng.choice(ODD_NAMES if rng.random() < 0.2 else NAMES) for _ in range(rng.choice((1, 1, 2, 3)))
        ]
        start, end = rng.choice(("", "", "/", "/", "!", "!/")), rng.choice(("", "", "", "/", "/", " "))
        return start + "/".join(names) + end

    return [pattern() for _ in range(rng.randint(1, 6))]


@pytest.fixture(scope="module")
def kept_by_flux(tmp_path_factory):
    root = tmp_path_factory.mktemp("ignore")
    for path in (root / "source" / file for file in FILES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def kept(patterns):
        csv.writer(line := io.StringIO(), lineterminator="").writerow(patterns)
        command = [binary("flux"), "build", "artifact", "--path=source", f"--ignore-paths={line.getvalue()}"]
        subprocess.run(command, cwd=root, capture_output=True, check=True)
        with tarfile.open(root / "artifact.tgz") as archive:
            return sorted(member.name for member in archive if member.isfile())

    return kept


def kept_by(*rules):
    is_ignored = ignorer(tuple((folder, "\n".join(patterns)) for folder, patterns in rules))
    return [file for file in FILES if not is_ignored(file)]


def test_seeded_patterns_keep_what_flux_keeps(kept_by_flux):
    sets = [
        ["/*", "!/cluster/", "!/apps/web/"],
        ["apps/*"],
        ["**/apps/db"],
        *map(random_patterns, range(SETS)),
    ]

    kept = [kept_by(("", patterns)) for patterns in sets]

    for patterns, files in zip(sets, kept, strict=True):
        assert files == kept_by_flux(patterns), patterns
    assert sum(0 < len(files) < len(FILES) for files in kept) > SETS / 3


def test_a_folders_own_patterns_count_from_that_folder(kept_by_flux):
    nested = kept_by(("", ["*.yml"]), ("apps/", ["/db", "c", "!b.yml"]))

    assert nested == kept_by_flux(["*.yml", "/apps/db", "/apps/**/c", "!/apps/**/b.yml"])
