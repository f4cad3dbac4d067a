"""The tools of the `model` provider, and what the coding agents share with them."""
