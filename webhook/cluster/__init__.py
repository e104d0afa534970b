"""Everything that talks to the Kubernetes API."""

import importlib.util
import sys

# Only `kubernetes.aio` is used. Its parent package is registered without being run, because running that
# imports the synchronous client too, with requests and OAuth: 6 MiB, and 0.1 s for each command.
if _parent := importlib.util.find_spec("kubernetes"):
    sys.modules.setdefault("kubernetes", importlib.util.module_from_spec(_parent))
