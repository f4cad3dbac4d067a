"""The `workflow` tool for models, and its companions, as a plain Python object."""
