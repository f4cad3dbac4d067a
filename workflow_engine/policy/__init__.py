"""Rules that span the store, providers and workspaces, and that clients and workers share."""
