"""Calls that last until the test lets them end, and that count how often they began."""

from collections import Counter

from tests.support.waiting import is_gone, until

SHELL_PROVIDER = '\n[providers.sh]\nkind = "command"\ncommand = ["sh"]\n'


class Gates:
    """A script begins with `gates.prelude`, runs on the provider `sh`, and calls `gated(name)`."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self._log = folder / "begun"
        self._log.touch()
        self.prelude = f"""
            const gate = name => `cd '{folder}'; echo ${{name}} $$ >> begun
                until [ -e ${{name}} ] || [ -e all ]; do sleep 0.02; done; echo ${{name}}`;
            const gated = (name, options) => agent(gate(name), {{label: name, ...options}});
        """

    def open(self, *names):
        for name in names or ["all"]:
            (self._folder / name).touch()

    def counts(self):
        return Counter(name for name, _ in self._begun())

    async def reached(self, *names):
        await until(lambda: Counter(names) <= self.counts(), f"{names} to begin")

    def still_running(self):
        pids = [int(pid) for _, pid in self._begun()]
        return [pid for pid in pids if not is_gone(pid)]

    def _begun(self):
        return [line.split() for line in self._log.read_text().splitlines()]
