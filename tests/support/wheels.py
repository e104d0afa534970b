"""The locked packages, downloaded once for all the tests that install them.

Most of an install's time goes to reading the index's pages. pip still checks each file against its hash.
"""

import fcntl
import hashlib
import subprocess
import sys

from tests.support.paths import ROOT

_LOCKS = (ROOT / "requirements.lock", ROOT / "requirements-build.lock")


def pip_settings(pytestconfig):
    """The variables with which pip finds these packages, and no others."""
    digest = hashlib.sha256(b"".join(lock.read_bytes() for lock in _LOCKS)).hexdigest()
    folder = pytestconfig.cache.mkdir(f"wheels-{digest[:12]}")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
            subprocess.run([*command, *(f"--requirement={one}" for one in _LOCKS)], check=True)
            (folder / "complete").touch()
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": folder.as_uri()}
