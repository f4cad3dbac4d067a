"""One QuickJS context with the hooks in it, kept within a run's limits."""

import json
import resource
import signal
import sys
from collections.abc import Callable

from workflow_engine.core.errors import ErrorCode
from workflow_engine.script.binding import Context, JSException
from workflow_engine.script.child.urls import edit_url, parse_query, parse_url
from workflow_engine.script.prelude import Prelude, through_json
from workflow_engine.script.source import as_function, parse_error
lazy from workflow_engine.script.child.locales import localize

_STACK_BYTES = 4 * 1024 * 1024
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Interpreter:
    """Runs one script. The fork server builds it once, and each script process uses a copy."""

    def __init__(self, *, has_locales: bool) -> None:
        self._context = Context()
        self._context.set_max_stack_size(_usable_stack())
        prelude = Prelude(
            self._context,
            compile=self._compile,
            end=self._end,
            set_limits=self._set_limits,
            renew_time=self._renew_time,
            note_out_of_memory=self._note_out_of_memory,
            localize=through_json(localize if has_locales else _refuse_locales),
            parse_url=through_json(parse_url),
            edit_url=through_json(edit_url),
            parse_query=through_json(parse_query),
            utf8_length=through_json(lambda text: len(text.encode(errors="surrogatepass"))),
        )
        self._receive: Callable[[str, int], None] = prelude.export("main", "receive")
        self._collect: Callable[[], str] = prelude.export("main", "collect")
        self._warm_up: Callable[[], None] = prelude.export("main", "warmUp")
        self._max_seconds = 0.0
        self._max_bytes = self._resting_bytes = 0
        self._ended = False
        self._out_of_memory = False

    def warm_up(self) -> None:
        """Faults in the pages that every first step needs, while no run is waiting for them."""
        self._warm_up()
        _peak_bytes()

    def give(self, line: bytes, index: int) -> bytes:
        """Runs the script on one input until it has to wait. Returns its outputs, a line each."""
        if self._ended:
            return b""
        self._renew_time()
        outputs = self._drain(line.decode(), index)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if self._out_of_memory or _peak_bytes() - self._resting_bytes > self._max_bytes:
            outputs = self._threw(
                f"the script needs more memory than the limit ({self._max_bytes} bytes); "
                "raise limits.script_memory_bytes to allow more",
                ErrorCode.RESOURCE_LIMIT,
            )
        return outputs.encode()

    def _set_limits(self, timeout_ms: float, memory_bytes: float) -> None:
        self._max_seconds, self._max_bytes = timeout_ms / 1000, int(memory_bytes)
        self._renew_time()
        self._resting_bytes = _peak_bytes()
        # A script can catch a failed allocation, and the engine keeps no record of one. So the
        # engine refuses memory only well past the limit, where the process's peak gives it away.
        self._context.set_memory_limit(self._max_bytes * 3 // 2)

    def _renew_time(self) -> None:
        # The engine's own time limit has holes. SIGPROF's default action, death, has none.
        signal.setitimer(signal.ITIMER_PROF, self._max_seconds)

    def _drain(self, text: str, index: int) -> str:
        run_job = self._context.execute_pending_job
        try:
            self._receive(text, index)
            while not self._ended and run_job():
                pass
            return self._collect()
        except (JSException, MemoryError) as error:
            cause = str(error).partition("\n")[0]
            # With no room even for an error, the engine throws null.
            if isinstance(error, MemoryError) or cause == "null" or "out of memory" in cause:
                self._note_out_of_memory()
            return self._threw(f"the script's engine failed: {cause}", None)

    def _compile(self, body: str, name: str, parameters: str) -> object:
        """Returns a function that makes the script's function, or why the script does not parse."""
        try:
            code = self._context.compile(f"({parameters}) => {as_function(body)}", f"script/{name}")
        except JSException as error:
            return f"{parse_error(body, error)} in {name}"
        return self._context.eval_bytecode(code)

    def _threw(self, error: str, code: ErrorCode | None) -> str:
        self._end()
        return json.dumps({"type": "Threw", "error": error, "errorCode": code}) + "\n"

    def _end(self) -> None:
        self._ended = True

    def _note_out_of_memory(self) -> None:
        self._out_of_memory = self._ended = True


def _refuse_locales(*_: object) -> dict[str, str]:
    return {"error": "locale data is loaded only for a script that spells out the method's name"}


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


def _usable_stack() -> int:
    """Returns a stack size at which QuickJS's guard fires before the real stack ends."""
    real, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return _STACK_BYTES if real == resource.RLIM_INFINITY else min(_STACK_BYTES, real * 2 // 3)
