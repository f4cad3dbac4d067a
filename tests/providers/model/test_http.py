from contextlib import aclosing
from socket import SO_KEEPALIVE, SOL_SOCKET

import uvloop

from workflow_engine.providers.model.http import HttpClient


def test_a_silent_connection_is_kept_alive(mock):
    async def is_kept_alive():
        async with aclosing(HttpClient()) as client:
            stream = (await client.get(mock.base_url)).extensions["network_stream"]
            return stream.get_extra_info("socket").getsockopt(SOL_SOCKET, SO_KEEPALIVE)

    assert uvloop.run(is_kept_alive())
