"""The holds that keep a deployer able to finish the deletion of its own root."""
