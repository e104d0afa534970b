"""Finding the cluster and logging in, as kubectl does."""

import os
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from webhook.cluster.errors import BadKubeconfig

RELOAD_SECONDS = 60


@dataclass
class Credentials:
    host: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    namespace: str  # of the kubeconfig's context
    _configuration: Any
    _reload: Callable[[Any], Awaitable[None]] | None
    _loaded_at: float

    async def authorization(self) -> str | None:
        # Token files are rotated, and the tokens of exec plugins expire.
        if self._reload and time.monotonic() - self._loaded_at > RELOAD_SECONDS:
            self._loaded_at = time.monotonic()
            await self._reload(self._configuration)
        header = await self._configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        return str(header).strip() if header else None


async def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> Credentials:
    """From `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the Pod's own account."""
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or _default_kubeconfig())
    in_cluster = not source and "KUBERNETES_SERVICE_HOST" in os.environ
    if not source and not in_cluster:
        raise BadKubeconfig("no cluster: there is no kubeconfig. Pass --kubeconfig or set KUBECONFIG")
    configuration, reload, namespace = Configuration(), None, "default"
    try:
        if in_cluster:
            config.load_incluster_config(configuration)
        elif not any(map(os.path.exists, source.split(os.pathsep))):
            raise FileNotFoundError("no such file")
        else:
            loader = await config.load_kube_config(source, context, configuration, persist_config=False)
            reload = loader.load_and_set
            namespace = loader.current_context["context"].get("namespace") or namespace
            if not getattr(loader, "host", ""):
                raise ValueError("its cluster has no server")
        tls = RESTClientObject(configuration).ssl_context
    except Exception as error:  # the loader passes on whatever YAML, base64, files and TLS raise
        cause = getattr(error, "problem", None) or error  # a YAML error's full text quotes the file
        raise BadKubeconfig(" ".join(f"kubeconfig {source or 'of the Pod'}: {cause}".split())) from None
    server_name, proxy = configuration.tls_server_name, configuration.proxy
    return Credentials(
        configuration.host, tls, server_name, proxy, namespace, configuration, reload, time.monotonic()
    )


def _default_kubeconfig() -> str:
    path = Path.home() / ".kube" / "config"
    return str(path) if path.exists() else ""
