"""The ConfigMap that owns all that pruneguard stores, so that it goes with the installation."""

from webhook.cluster.discovery import CONFIG_MAPS
from webhook.cluster.errors import ClusterError
from webhook.graph.fields import text
from webhook.runtime.context import Context
from webhook.runtime.named_objects import NamedObjects


async def read_owner_config_map(context: Context) -> NamedObjects | None:
    """Follow the result: once the ConfigMap is recreated, whatever names the old one is collected."""
    name = context.settings.owner_config_map
    if name is None:
        return None

    def update_owner() -> None:
        # While there is none, as in an uninstall, the old one stays the owner.
        if uid := text(tracked.get(name), "metadata", "uid"):
            context.store.owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}]

    tracked = NamedObjects(context, CONFIG_MAPS, {name}, update_owner)
    await tracked.refresh()
    if not context.store.owners:
        raise ClusterError(f"--owner-config-map: there is no ConfigMap {context.settings.namespace}/{name}")
    return tracked
