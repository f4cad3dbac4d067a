"""Loads the JavaScript in js/ into a QuickJS context."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workflow_engine.script.binding import Context, Object

_FOLDER = Path(__file__).with_name("js")


class Prelude:
    """Loads each file as a module with its own `require`, `exports` and `python`."""

    def __init__(self, context: Context, **functions: Callable[..., object]) -> None:
        """`python(name, json)` calls one of `functions`."""
        self._context = context
        self._functions = functions
        context.add_callable("load", self._load)
        context.add_callable("python", self._call)
        self._export = self._evaluate("loader", self._read("loader"))

    def export(self, module: str, name: str) -> Any:
        return self._export(module, name)

    def _load(self, name: str) -> Any:
        text = f'(require, exports, python) => {{"use strict";{self._read(name)}\n}}'
        return self._evaluate(name, text)

    def _call(self, name: str, arguments: str) -> object:
        # Only JSON text crosses intact: the binding cuts a raw string at its first NUL.
        result = self._functions[name](*json.loads(arguments))
        if isinstance(result, Object):
            return result
        return json.dumps(result)

    def _evaluate(self, name: str, text: str) -> Any:
        return self._context.eval_bytecode(self._context.compile(text, f"engine/{name}.js"))

    @staticmethod
    def _read(name: str) -> str:
        return (_FOLDER / f"{name}.js").read_text(encoding="utf-8")
