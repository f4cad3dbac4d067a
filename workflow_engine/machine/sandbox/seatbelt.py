"""Enforces a policy with macOS's sandbox-exec. In its profiles, the last matching rule wins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from workflow_engine.machine.sandbox.policy import Policy, SandboxedCommand

_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork ipc-posix-sem file-read-metadata sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
_NETWORK = """\
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_RULES = {
    "write": "(allow file-read* file-write* network-bind network-outbound (subpath {0}))\n",
    "read": "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))\n",
    "none": "(deny file-read-data file-write* network-outbound (subpath {0}))\n",
}
# A more specific operation would beat the wildcard of a deeper rule, so each grant names it too.
_READ_DATA = "(allow file-read-data (subpath {0}))\n"
_NO_RENAMING = "(deny file-write-unlink (literal {0}))\n"


class Seatbelt:
    name = "sandbox-exec"

    @contextmanager
    def wrap(self, argv: Sequence[str], policy: Policy) -> Iterator[SandboxedCommand]:
        profile, options = _BASE + (_NETWORK if policy.network else ""), []
        for number, (template, path) in enumerate(_rules(policy)):
            # As parameters, so that no file name needs quoting.
            profile += template.format(f'(param "P{number}")')
            options.append(f"-DP{number}={path}")
        in_folder = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(policy.cwd)]
        yield SandboxedCommand(
            ["/usr/bin/sandbox-exec", "-p", profile, *options, "--", *in_folder, *argv]
        )


def _rules(policy: Policy) -> Iterator[tuple[str, Path]]:
    for path, access in policy.rules():
        yield _RULES[access] + ("" if access == "none" else _READ_DATA), path
    restricted = [path for path, access in policy.rules() if access != "write"]
    parents = {parent for path in restricted for parent in path.parents}
    yield from ((_NO_RENAMING, path) for path in parents if policy.access(path) == "write")
