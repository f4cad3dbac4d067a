"""What is taken from the processes that run scripts, in case the engine has a hole."""

import resource
import signal
import sys

if sys.platform == "linux":
    import ctypes

    import landlockpy

    _PR_SET_PDEATHSIG = 1
    _prctl = ctypes.CDLL(None).prctl

    def _has_landlock() -> bool:
        try:
            return landlockpy.supported()
        except landlockpy.LandlockError:  # A container's seccomp filter may refuse the question.
            return False


def confine_server() -> None:
    """Confines the fork server and its children. No file can be read afterwards."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The time limit is this signal, which the worker might have blocked or ignored.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.platform == "linux" and _has_landlock():
        scopes = landlockpy.Scope.ABSTRACT_UNIX_SOCKET | landlockpy.Scope.SIGNAL
        with landlockpy.Ruleset(scoped=scopes) as nothing_allowed:
            nothing_allowed.restrict()


def confine_script() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
    if sys.platform == "linux":
        # For when the worker and the server are killed together, and neither can clean up.
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
