"""Tracks the ConfigMap that owns all that pruneguard stores, so that an uninstall removes it all."""

from webhook.cluster.discovery import CONFIG_MAPS
from webhook.cluster.errors import ClusterError
from webhook.graph.fields import text
from webhook.runtime.context import Context
from webhook.runtime.named_objects import NamedObjects


async def read_owner_config_map(context: Context) -> NamedObjects | None:
    """Set `store.owners` from `--owner-config-map`. None if that flag is not set.

    The caller must `follow` the result. If the ConfigMap is recreated, the garbage collector deletes every
    object that names the old UID as its owner.
    """
    name = context.settings.owner_config_map
    if name is None:
        return None

    def update_owner() -> None:
        # While the ConfigMap is missing, as during an uninstall, the old one stays the owner.
        if uid := text(tracked.get(name), "metadata", "uid"):
            context.store.owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}]

    tracked = NamedObjects(context, CONFIG_MAPS, {name}, update_owner)
    await tracked.refresh()
    if not context.store.owners:
        raise ClusterError(f"--owner-config-map: there is no ConfigMap {context.settings.namespace}/{name}")
    return tracked
