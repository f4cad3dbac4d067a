"""kombu's Redis transport, for a system whose ledger owns delivery. It uses private hooks."""

import os
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from celery import Celery
from kombu.asynchronous import get_event_loop
from kombu.transport import redis, virtual
from redis.connection import UnixDomainSocketConnection, parse_url

from workflow_engine.store.connection import new_connection

_LARGEST_FETCH = 100
# Meant for a site's own Celery app, these would override the settings here.
_FOREIGN_VARIABLES = (
    "BROKER_URL",
    "BROKER_READ_URL",
    "BROKER_WRITE_URL",
    "RESULT_BACKEND",
    "CONFIG_MODULE",
    "LOADER",
)


class _QoS(virtual.QoS):  # type: ignore[misc]
    restore_at_shutdown = False  # sweeps send lost messages again

    def ack(self, delivery_tag: str) -> None:
        """Only frees a slot, from the pool's thread. Celery's loop sleeps while none is free."""
        super().ack(delivery_tag)
        if (
            self.prefetch_count
            and self.can_consume_max_estimate() <= 1
            and (hub := get_event_loop())
        ):
            hub.call_soon(lambda: None)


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
                    self.connection._deliver(msgspec.json.decode(message), queue)
        return delivered

    def _basic_cancel(self, consumer_tag: str) -> Any:
        """A pop left open would take a job that this worker has just handed over."""
        cancelled = super()._basic_cancel(consumer_tag)
        if self._in_poll and not self.active_queues:
            self.client.connection.disconnect()
        return cancelled


class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel
    brpop_timeout = 5  # each one that runs out wakes an idle worker


class _SocketChannel(Channel):
    connection_class = UnixDomainSocketConnection

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        params: dict[str, Any] = self._filter_tcp_connparams(**super()._connparams(asynchronous))
        del params["port"]
        params["path"] = params.pop("host")
        return params


class SocketTransport(Transport):
    """Its host is a socket's path. A redis+socket:// URL would bring back the stock transport."""

    Channel = _SocketChannel


def new_celery(redis_url: str) -> Celery:
    for name in _FOREIGN_VARIABLES:
        os.environ.pop(f"CELERY_{name}", None)
    app = Celery("wfe", fixups=[], set_as_current=False)
    app.conf.update(_broker_settings(redis_url))
    return app


def _broker_settings(redis_url: str) -> dict[str, object]:
    """The password stays out of the URL, which Celery shows to whoever inspects a worker."""
    new_connection(redis_url)  # refuses a bad URL
    parts: dict[str, Any] = dict(parse_url(redis_url))
    if "path" in parts:
        transport, place = SocketTransport.__name__, quote(parts["path"], safe="")
    else:
        transport, place = Transport.__name__, urlsplit(redis_url).netloc.rpartition("@")[2]
    tls = None
    if urlsplit(redis_url).scheme == "rediss":  # kombu verifies no certificate unasked
        tls = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
        tls |= {name: value for name, value in parts.items() if name.startswith("ssl_")}
    return {
        "broker_url": f"redis://{place}/{parts.get('db', 0)}",
        "broker_user": parts.get("username"),
        "broker_password": parts.get("password"),
        "broker_use_ssl": tls,
        "broker_transport": f"{__name__}:{transport}",
        "broker_transport_options": {
            "socket_timeout": 10,
            "socket_connect_timeout": 3,
            "health_check_interval": 5,
        },
    }
