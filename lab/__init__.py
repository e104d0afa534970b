"""A throwaway real Kubernetes control plane, with stand-ins for what cannot run without containers."""
