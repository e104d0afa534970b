"""Reloads the user's profiles when their folder changes."""

import asyncio
import logging
from pathlib import Path

from webhook.cluster.cache import Cache
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import LoadedProfiles, load_folder, profile_files
from webhook.telemetry import metrics
from webhook.telemetry.log import log

CHECK_SECONDS = 1.0


def _fingerprint(folder: Path) -> object:
    """A value that changes whenever a profile in the folder does."""
    try:
        stats = [(path.name, path.stat()) for path in profile_files(folder)]
    except OSError as error:
        return error.errno
    return [(name, stat.st_ino, stat.st_mtime_ns, stat.st_size) for name, stat in stats]


async def follow_profiles(cache: Cache, folder: Path, current: LoadedProfiles) -> None:
    """Poll the folder until cancelled.

    A file that stops loading is logged, and its last good version stays.
    """
    seen = None
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        if (fingerprint := _fingerprint(folder)) == seen:
            continue
        seen = fingerprint
        loaded = await asyncio.to_thread(load_folder, folder)
        metrics.BAD_PROFILES.set(len(loaded.errors))
        for error in loaded.errors.values():
            log("bad-profile", logging.ERROR, cause=error)
        unreadable = "" in loaded.errors
        loaded.profiles.update(
            (name, profiles)
            for name, profiles in current.profiles.items()
            if unreadable or name in loaded.errors
        )
        if loaded.profiles != current.profiles:
            current = loaded
            cache.set_catalog(Catalog(loaded.flattened()))
            log("profiles-loaded", files=sorted(loaded.profiles))
