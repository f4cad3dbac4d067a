"""Checks that what this package overrides or sets in Celery, kombu and Flower is still there.

Python lets an override of a renamed method, or a setting that nothing reads, do nothing in silence.
"""

import inspect
from collections.abc import Callable, Collection, Container
from typing import Any

from celery.app.defaults import DEFAULTS

from workflow_engine.core.errors import ErrorCode, WorkflowError


def check_overrides[C: type](own: Collection[str] = ()) -> Callable[[C], C]:
    """Returns a class decorator. Each name that the class defines must be inherited, or `own`."""

    def check(cls: C) -> C:
        names = [name for name in vars(cls) if not name.startswith("__") and name not in own]
        require(cls.__mro__[1], *names)
        return cls

    return check


def require(owner: type, *names: str) -> None:
    require_key(dir(owner), f"{owner.__module__}.{owner.__name__}", *names)


def require_parameter(owner: type, name: str) -> None:
    parameters = inspect.signature(owner).parameters
    require_key(parameters, f"{owner.__module__}.{owner.__name__}()", name)


def require_key(known: Container[str], where: str, *names: str) -> None:
    if missing := [name for name in names if name not in known]:
        raise WorkflowError(
            ErrorCode.SETTINGS_INVALID,
            f"the engine relies on {', '.join(missing)} in {where}, which the installed version "
            "lacks; install the versions of celery, kombu and flower that workflow-engine requires",
        )


def configure(app: Any, **settings: object) -> None:
    require_key(DEFAULTS, "Celery's settings", *settings)
    app.conf.update(settings)
