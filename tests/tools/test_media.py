import base64

import httpx2
import pytest

from workflow_engine.providers.coding.tool_server import lend
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.media import MAX_IMAGE_BYTES, read_attachment

PNG = b"\x89PNG\r\n\x1a\n\0\0"
PDF = b"%PDF-1.7\n"


@pytest.mark.parametrize(
    ("name", "data", "media_type"),
    [("a.PNG", PNG, "image/png"), ("a.jpg", PNG, "image/png"), ("a.pdf", PDF, "application/pdf")],
)
async def test_a_file_is_given_as_what_its_bytes_say_it_is(hands, folder, name, data, media_type):
    (folder / name).write_bytes(data)

    for found in (await hands.use("read_file", path=name), await read_attachment(folder, name)):
        assert (found.data, found.media_type) == (data, media_type)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("text.png", "is not a PNG"),
        ("large.png", "use a smaller copy"),
        ("missing.png", "No such file"),
        ("../outside.png", "outside the workspace"),
        (".ssh/a.png", "off limits"),
    ],
)
async def test_a_refusal_names_its_cause(hands, folder, path, cause):
    (folder / "text.png").write_text("words")
    (folder / "large.png").write_bytes(PNG + bytes(MAX_IMAGE_BYTES))

    assert cause in await hands.refusal("read_file", path=path)
    with pytest.raises(ToolError, match=cause):
        await read_attachment(folder, path)


@pytest.mark.parametrize(
    ("data", "expected"),
    [(PNG, f'"data":"{base64.b64encode(PNG).decode()}"'), (PDF, "a PDF cannot be shown")],
)
async def test_a_coding_agent_is_lent_images_but_not_pdfs(hands, folder, data, expected):
    (folder / "a.png").write_bytes(data)
    params = {"name": "read_file", "arguments": {"path": "a.png"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    async with (
        httpx2.AsyncClient(trust_env=False) as client,
        lend(hands.bound_tools.values()) as lent,
    ):
        response = await client.post(lent.url, json=request, headers=lent.headers)

    assert expected in response.text
