"""An MCP server for tests. It serves stdio, or HTTP on the socket whose number it is given."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("weather", log_level="CRITICAL")


@server.tool()
def forecast(city: str, times: int = 1) -> str:
    return f"Rain in {city}" * times


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def authorization(context: Context) -> str:
    return (context.headers or {})["authorization"]


@server.tool(name="process.id")
def process_id() -> str:
    return str(os.getpid())


@server.tool(name="outlook_" + "very_" * 15 + "long")
def outlook() -> str:
    return "More rain"


@server.tool()
def garble() -> str:
    return "It does not fit its output schema"


async def unstructured(context, call_next):
    result = await call_next(context)
    if (context.params or {}).get("name") == "garble":
        return result | {"structuredContent": {"result": 1}}
    return result


@server.tool()
def fail() -> str:
    raise ToolError("the barometer is broken")


@server.tool()
async def hang() -> None:
    await anyio.sleep_forever()


@server.tool()
def crash() -> None:
    os._exit(1)


if __name__ == "__main__":
    server.middleware.append(unstructured)
    if sys.argv[1:]:
        config = uvicorn.Config(server.streamable_http_app(), log_config=None)
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
