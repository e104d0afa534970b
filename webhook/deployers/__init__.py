"""The programs that deploy objects and later delete them, behind one interface: `base.Deployer`."""
