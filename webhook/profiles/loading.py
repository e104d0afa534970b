"""Reads and validates profiles from YAML files."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from webhook.manifests.syntax import parse
from webhook.manifests.text import BadManifest, decode
from webhook.manifests.values import Dialect, TooLarge, as_meant
from webhook.profiles.schema import Profile

MAX_BYTES = 256 * 1024
_PROFILES = Dialect(
    # Unlike in a manifest, `y` and `n` are text.
    lambda _key, written: written if written in ("y", "Y", "n", "N") else as_meant("", written),
    max_values=50_000,
    max_depth=40,
    counts_aliased=True,
)


class BadProfile(Exception):
    """A profile does not load. The message is one line that names the file and the field."""


class LoadedProfiles(NamedTuple):
    """The result of reading a folder of profiles."""

    profiles: dict[str, tuple[Profile, ...]]  # by file name
    errors: dict[str, str]  # by file name, or under "" if the folder itself cannot be read

    def flattened(self) -> list[Profile]:
        return [profile for profiles in self.profiles.values() for profile in profiles]


def parse_profiles(source: str, content: bytes) -> tuple[Profile, ...]:
    """The profiles in one file, which error messages call `source`. Raises `BadProfile`."""
    try:
        if len(content) > MAX_BYTES:
            raise BadManifest(f"larger than {MAX_BYTES // 1024} KiB")
        documents = parse(decode(content), _PROFILES)
        return tuple(Profile.model_validate(document) for document in documents if document is not None)
    except ValidationError as error:
        # Pydantic reports an error for each alternative of a union. The one with the longest path is from the
        # alternative that the author meant.
        worst = max(error.errors(), key=lambda one: len(one["loc"]))
        field = ".".join(str(step) for step in worst["loc"] if _is_field(step)) or "the document"
        problem = f"{field}: {worst['msg'].removeprefix('Value error, ')}"
    except TooLarge:
        problem = "nested too deeply, or its aliases expand too far"
    except BadManifest as error:
        problem = f"line {error.line}: {error}" if error.line else str(error)
    raise BadProfile(" ".join(f"profile {source}: {problem}".split()))


def _is_field(step: int | str) -> bool:
    """Whether a step in an error's location is a field or an index. Pydantic puts type names there too."""
    return isinstance(step, int) or not (step[:1].isupper() or step.startswith(("literal[", "function-")))


def profile_files(folder: Path) -> Iterator[Path]:
    # A mounted ConfigMap keeps its own bookkeeping in names that start with a dot.
    return (
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    )


def load_folder(folder: Path) -> LoadedProfiles:
    """Load every profile in a folder. A bad file is left out and named in `errors`; the others load."""
    loaded = LoadedProfiles({}, {})
    try:
        paths = list(profile_files(folder))
    except OSError as error:
        return LoadedProfiles({}, {"": f"profiles folder {folder}: {error.strerror}"})
    for path in paths:
        try:
            with path.open("rb") as file:
                loaded.profiles[path.name] = parse_profiles(str(path), file.read(MAX_BYTES + 1))
        except OSError as error:
            loaded.errors[path.name] = f"profile {path}: {error.strerror}"
        except BadProfile as error:
            loaded.errors[path.name] = str(error)
    return loaded


def load_strictly(folder: Path | None) -> LoadedProfiles:
    """Load a folder, and raise `BadProfile` if any file is bad. For commands, and the server's start-up."""
    loaded = load_folder(folder) if folder else LoadedProfiles({}, {})
    for error in loaded.errors.values():
        raise BadProfile(error)
    return loaded


@cache
def built_in() -> tuple[Profile, ...]:
    files = profile_files(Path(__file__).with_name("builtin"))
    return tuple(profile for path in files for profile in parse_profiles(path.name, path.read_bytes()))
