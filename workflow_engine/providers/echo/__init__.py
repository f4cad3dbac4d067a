"""The provider that needs no model, for trying scripts out."""
