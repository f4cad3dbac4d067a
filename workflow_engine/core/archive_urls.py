"""What `archive_url` may be: a folder, or a bucket with an optional prefix."""

import re
from pathlib import Path

from workflow_engine.core.addresses import local_path

_BUCKET = re.compile(r"(s3|gs|az)://[a-z0-9][a-z0-9._-]*(/(?!\.\.?(/|$))[\w.=-]+)*", re.ASCII)


def check_archive_url(text: str) -> str:
    """Returns the URL without a slash at its end. Its errors never quote it."""
    url = text.rstrip("/")
    if url.startswith(("/", "~/", "file:///")) or _BUCKET.fullmatch(url):
        return url
    if "://" in url and ("@" in url or "?" in url):
        raise ValueError(
            "it may hold no login or options; set those in variables such as AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
        )
    raise ValueError(
        "write a folder's absolute path, or s3://BUCKET/PREFIX, gs://… or az://…, "
        "with only letters, digits and . _ = - in the prefix"
    )


def archive_folder(url: str) -> Path | None:
    """Returns the folder that the URL names, or None for a bucket."""
    return Path(url).expanduser() if url.startswith("~/") else local_path(url)
