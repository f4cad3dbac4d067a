"""A real S3 server on loopback: SeaweedFS, with one bucket and a dummy key."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from obstore.store import S3Store

from tests.support.nodes import Node, free_port
from tests.support.waiting import PATIENCE
from workflow_engine.machine.programs import find_or_install

KEY_ID, SECRET = "dummy0key0id", "dummy0secret0of0the0archive"


class S3Node(Node):
    url = "s3://bucket/wfe"

    def __init__(self, folder):
        with ThreadPoolExecutor(1) as thread:  # the caller may be on an event loop
            installing = find_or_install(["weed"], "seaweedfs>=4.18", print)
            self._weed = thread.submit(asyncio.run, installing).result()
        parts = ("master", "volume", "filer", "s3")
        self._ports = {
            f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")
        }
        options = self._ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 16,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        words = [f"-{name}={value}" for name, value in options.items()]
        super().__init__([self._weed, "server", *words], folder, {"HOME": str(folder)})
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def is_ready(self):
        return "Start Seaweed S3 API Server" in self.logs()

    def create_bucket(self):
        master = f"127.0.0.1:{self._ports['master.port']}.{self._ports['master.port.grpc']}"
        subprocess.run(
            [self._weed, "shell", f"-master={master}"],
            input=b"s3.bucket.create -name bucket\n",
            env=self.env,
            cwd=self.folder,
            capture_output=True,
            check=True,
            timeout=PATIENCE,
        )

    def names(self):
        config = {name.lower(): value for name, value in self.variables.items()}
        objects = S3Store.from_url(self.url, config=config, client_options={"allow_http": True})
        return sorted(found["path"] for found in objects.list().collect())
