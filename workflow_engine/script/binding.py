"""QuickJS, without its `quickjs` wrapper, which imports threading and so slows every fork."""

from _quickjs import Context, JSException, Object  # type: ignore[import-not-found]

__all__ = ["Context", "JSException", "Object"]
