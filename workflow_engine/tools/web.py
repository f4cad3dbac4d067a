"""The tools that fetch pages and search the web. pydantic-ai does the work and checks addresses."""

import asyncio
from importlib import import_module

import httpx2
from pydantic import Field
from pydantic_ai import BinaryContent, ModelRetry
lazy from ddgs.ddgs import DDGS
lazy from pydantic_ai.common_tools.duckduckgo import DuckDuckGoSearchTool
lazy from pydantic_ai.common_tools.web_fetch import WebFetchLocalTool

from workflow_engine.core.settings import Settings
from workflow_engine.tools.bounds import MAX_FILE_BYTES, MAX_OUTPUT, ToolError
from workflow_engine.tools.media import as_media
from workflow_engine.tools.tool import Tool
from workflow_engine.tools.toolset import ToolResult

_MAX_SEARCH_RESULTS = 8
_ROOM_FOR_TITLE = 500
_LIBRARY_ADVICE = "Pass `allow_local=True`"


class WebFetch(Tool[Settings]):
    """Fetch a web page as Markdown, or an image or PDF."""

    name = "web_fetch"

    url: str

    async def run(self, context: Settings) -> ToolResult:
        await _import_in_thread("pydantic_ai.common_tools.web_fetch")
        named = [host.lower() for host in context.web_private_hosts]
        is_named = httpx2.URL(self.url).host in named
        fetch = WebFetchLocalTool(
            allow_local_urls=is_named,
            allowed_domains=named if is_named else None,  # or a redirect could lead to any other
            max_content_length=MAX_OUTPUT - _ROOM_FOR_TITLE,
            max_download_bytes=MAX_FILE_BYTES,
            timeout=30,
        )
        try:
            page = await fetch(self.url)
        except ModelRetry as error:
            cause, is_private, _ = error.message.partition(_LIBRARY_ADVICE)
            fix = "Only a host in the setting web_private_hosts may be private."
            raise ToolError(cause + fix if is_private else cause) from None
        if isinstance(page, BinaryContent):
            return as_media(page.data, self.url)
        return f"{page['title']}\n\n{page['content']}".strip() or "The page is empty."


class WebSearch(Tool[Settings]):
    """Search the web for titles, addresses and excerpts."""

    name = "web_search"

    query: str = Field(min_length=1)

    async def run(self, context: Settings) -> str:
        await _import_in_thread("pydantic_ai.common_tools.duckduckgo")
        found = await DuckDuckGoSearchTool(DDGS(), max_results=_MAX_SEARCH_RESULTS)(self.query)
        results = (f"{page['title']}\n{page['href']}\n{page['body']}" for page in found)
        return "\n\n".join(results) or "No results."


async def _import_in_thread(module: str) -> None:
    """These modules load slowly, so they load at first use and without holding up other calls."""
    await asyncio.to_thread(import_module, module)
