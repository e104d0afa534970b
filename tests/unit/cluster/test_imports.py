"""Which parts of the Kubernetes client library pruneguard imports."""

import subprocess
import sys


def test_loading_credentials_leaves_the_synchronous_client_unloaded():
    code = "import sys, webhook.cluster.credentials; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert {"kubernetes.aio", "kubernetes.client", "requests"} & set(loaded.split()) == {"kubernetes.aio"}
