"""kombu's Redis transport, for a system whose ledger owns delivery. It uses private hooks."""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from kombu.transport import redis, virtual
from kombu.utils.json import loads

_LARGEST_FETCH = 100


class _QoS(virtual.QoS):  # type: ignore[misc]
    restore_at_shutdown = False  # sweeps send lost messages again


class Channel(redis.Channel):  # type: ignore[misc]
    priority_steps = (0,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The stock one would run a task again once it outlasts the visibility timeout.
        self.QoS = _QoS

    def _brpop_read(self, **options: Any) -> Any:
        """After each blocking pop, takes as many more as there are free slots, in one trip."""
        delivered = super()._brpop_read(**options)
        for queue in self.active_queues:
            if count := min(self.qos.can_consume_max_estimate() or 0, _LARGEST_FETCH):
                for message in self.client.rpop(queue, count) or ():
                    self.connection._deliver(loads(message), queue)
        return delivered

    def _basic_cancel(self, consumer_tag: str) -> Any:
        """A pop left open would take a job that this worker has just handed over."""
        cancelled = super()._basic_cancel(consumer_tag)
        if self._in_poll and not self.active_queues:
            self.client.connection.disconnect()
        return cancelled


class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel


def broker_settings(redis_url: str) -> dict[str, object]:
    """kombu spells sockets and TLS otherwise than redis-py, and verifies no certificate unasked."""
    parts = urlsplit(redis_url)
    query = dict(parse_qsl(parts.query))
    tls = None
    if parts.scheme == "unix":
        database = urlencode({"virtual_host": query.get("db", 0)})
        url = f"redis+socket://{parts.netloc}{parts.path}?{database}"
    else:
        url = f"redis://{parts.netloc}/{query.get('db') or parts.path.strip('/') or 0}"
    if parts.scheme == "rediss":
        tls = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
        tls |= {name: value for name, value in query.items() if name.startswith("ssl_")}
    return {
        "broker_url": url,
        "broker_use_ssl": tls,
        "broker_transport": f"{__name__}:Transport",
        "broker_transport_options": {
            "socket_timeout": 10,
            "socket_connect_timeout": 3,
            "health_check_interval": 5,
        },
    }
