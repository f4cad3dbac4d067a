"""Flower, as a test reads it."""

import httpx2

from tests.support.waiting import wait_until


class Dashboard:
    def __init__(self, node, login=None):
        self.url = node.logs().partition("ready at ")[2].split()[0]
        self.login = login

    def get(self, path):
        return httpx2.get(self.url + path, auth=self.login, timeout=60, trust_env=False)

    def json(self, path):
        return self.get(path).raise_for_status().json()

    def wait_for_workers(self, count):
        """Their heartbeats show that Flower hears events, of which it gets no earlier ones."""

        def are_heard():
            return sum(self.json("/api/workers?status=true").values()) == count

        wait_until(are_heard, "Flower to hear the workers")

    def wait_for_successes(self, count):
        def are_shown():
            return len(self.json("/api/tasks?state=SUCCESS")) == count

        wait_until(are_shown, "Flower to show the tasks")
