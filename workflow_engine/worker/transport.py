"""kombu's Redis transport, for a system whose ledger owns delivery. It uses private hooks."""

import logging
import os
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from celery import Celery
from kombu.asynchronous import get_event_loop
from kombu.transport import redis, virtual
from redis import Connection, ResponseError
from redis.connection import UnixDomainSocketConnection, parse_url

from workflow_engine.store import sentinel
from workflow_engine.store.connection import address, is_sentinel_url, new_connection
from workflow_engine.store.refusals import describe
from workflow_engine.worker.hooks import check_overrides, configure, require

logger = logging.getLogger(__name__)

_MAX_FETCH = 100
_TRANSPORT_OPTIONS = {"socket_timeout": 10, "socket_connect_timeout": 3, "health_check_interval": 5}
# Meant for a site's own Celery app, these would override the settings here.
_FOREIGN_VARIABLES = (
    "BROKER_URL",
    "BROKER_READ_URL",
    "BROKER_WRITE_URL",
    "RESULT_BACKEND",
    "CONFIG_MODULE",
    "LOADER",
)


_sentinels: dict[str, sentinel.Sentinels] = {}
"""By address. Celery's settings cannot hold their passwords, since `inspect` shows them."""


@check_overrides()
class _QoS(virtual.QoS):  # type: ignore[misc]
    restore_at_shutdown = False  # sweeps send lost messages again

    def ack(self, delivery_tag: str) -> None:
        """Frees a slot, from the pool's thread, and wakes Celery's loop if none was free."""
        super().ack(delivery_tag)
        if (
            self.prefetch_count
            and self.can_consume_max_estimate() <= 1
            and (hub := get_event_loop())
        ):
            hub.call_soon(lambda: None)


@check_overrides()
class Channel(redis.Channel):  # type: ignore[misc]
    priority_steps = (0,)
    QoS = _QoS  # the stock one would run a task again once it outlasts the visibility timeout

    def _brpop_read(self, **options: Any) -> Any:
        """After each blocking pop, takes as many more as there are free slots, in one trip."""
        delivered = super()._brpop_read(**options)
        for queue in self.active_queues:
            if count := min(self.qos.can_consume_max_estimate() or 0, _MAX_FETCH):
                for message in self.client.rpop(queue, count) or ():
                    self.connection._deliver(msgspec.json.decode(message), queue)
        return delivered

    def _basic_cancel(self, consumer_tag: str) -> Any:
        """Drops any open pop, which would take a job that this worker has just handed over."""
        cancelled = super()._basic_cancel(consumer_tag)
        if self._in_poll and not self.active_queues:
            self.client.connection.disconnect()
        return cancelled

    def _put(self, queue: str, message: object, **options: Any) -> None:
        """Drops a refused reply to `celery inspect`, which kombu would retry with all else held."""
        try:
            super()._put(queue, message, **options)
        except ResponseError as error:
            if not queue.endswith(".pidbox"):
                raise
            logger.warning("Redis refused the reply to a control command: %s", describe(error))

    def close(self) -> None:
        """Closes the connections even if Redis refuses to delete the bindings, unlike kombu."""
        try:
            super().close()
        except self.connection_errors:
            self._disconnect_pools()
            self._close_clients()
            virtual.Channel.close(self)


require(redis.Channel, *_TRANSPORT_OPTIONS)
require(redis.Channel, "_in_poll", "_disconnect_pools", "_close_clients", "_filter_tcp_connparams")


@check_overrides()
class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel
    brpop_timeout = 5  # each one that runs out wakes an idle worker
    # Celery stops for good at any other error, and Redis's refusals all pass or can be mended.
    connection_errors = (*redis.Transport.connection_errors, ResponseError)


@check_overrides()
class _SocketChannel(Channel):
    connection_class = UnixDomainSocketConnection

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        params: dict[str, Any] = self._filter_tcp_connparams(**super()._connparams(asynchronous))
        del params["port"]
        params["path"] = params.pop("host")
        return params


class SocketTransport(Transport):
    """The transport for a Unix socket, whose redis+socket:// URL would select kombu's own."""

    Channel = _SocketChannel


@check_overrides()
class _SentinelChannel(Channel):
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        sentinels = _sentinels[self.connection.client.transport_options["sentinels"]]
        connection_class = sentinel.blocking_connection_class(sentinels)
        self.connection_class = self.connection_class_ssl = connection_class
        params: dict[str, Any] = super()._connparams(asynchronous)
        return params


require(redis.Channel, "connection_class", "connection_class_ssl")
require(Connection, "_connect")  # which finds the primary


class SentinelTransport(Transport):
    """kombu's own has the Sentinels' password in its settings, and stays on a demoted primary."""

    Channel = _SentinelChannel


def new_celery(redis_url: str) -> Celery:
    for name in _FOREIGN_VARIABLES:
        os.environ.pop(f"CELERY_{name}", None)
    app = Celery("wfe", fixups=[], set_as_current=False)
    configure(app, **_broker_settings(redis_url))
    return app


def _broker_settings(redis_url: str) -> dict[str, object]:
    """Returns Celery's settings. The password stays out of the URL, which `inspect` shows."""
    new_connection(redis_url)  # refuses a bad URL
    options: dict[str, object] = dict(_TRANSPORT_OPTIONS)
    place = urlsplit(redis_url).netloc.rpartition("@")[2]
    if is_sentinel_url(redis_url):
        sentinels = _sentinels[address(redis_url)] = sentinel.sentinels_of(redis_url)
        options["sentinels"] = address(redis_url)
        parts, transport, place = sentinels.options, SentinelTransport.__name__, place.split(",")[0]
    elif "path" in (parts := dict(parse_url(redis_url))):
        transport, place = SocketTransport.__name__, quote(parts["path"], safe="")
    else:
        transport = Transport.__name__
    tls = None
    if redis_url.startswith("rediss"):  # kombu verifies no certificate unasked
        tls = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
        tls |= {name: value for name, value in parts.items() if name.startswith("ssl_")}
    return {
        "broker_url": f"redis://{place}/{parts.get('db', 0)}",
        "broker_user": parts.get("username"),
        "broker_password": parts.get("password"),
        "broker_use_ssl": tls,
        "broker_transport": f"{__name__}:{transport}",
        "broker_transport_options": options,
    }
