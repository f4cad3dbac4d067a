"""Loads the JavaScript in js/ into a QuickJS context."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workflow_engine.core.schemas import schema_fault
from workflow_engine.script.binding import Context

_FOLDER = Path(__file__).with_name("js")


class Prelude:
    """Loads each file as a module with its own `require`, `exports` and `python`."""

    def __init__(self, context: Context, **functions: Callable[..., object]) -> None:
        """Each of `functions` becomes a method of `python`, beside those that every use needs."""
        self._context = context
        functions |= {
            "load": self._load,
            "schema_fault": through_json(lambda text: schema_fault(json.loads(text))),
        }
        for name, function in functions.items():
            context.add_callable(name, function)
        self._export = self._evaluate("loader", self._read("loader"))(*functions)

    def export(self, module: str, name: str) -> Any:
        return self._export(module, name)

    def _load(self, name: str) -> Any:
        text = f'(require, exports, python) => {{"use strict";{self._read(name)}\n}}'
        return self._evaluate(name, text)

    def _evaluate(self, name: str, text: str) -> Any:
        return self._context.eval_bytecode(self._context.compile(text, f"engine/{name}.js"))

    @staticmethod
    def _read(name: str) -> str:
        return (_FOLDER / f"{name}.js").read_text(encoding="utf-8")


def through_json(function: Callable[..., object]) -> Callable[[str], str]:
    """Wraps a function for js/bridge.js, since the binding cuts a string at its first NUL."""
    return lambda arguments: json.dumps(function(*json.loads(arguments)))
