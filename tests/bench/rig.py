"""A gateway with a key, logs and receipts, in front of the cheap provider."""

import asyncio
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psutil

from tests.support.gateway import ROOT, Gateway

KEY = "pb-bench-0123456789abcdef"
WIRES = {
    "chat": "openai-chat",
    "anthropic": "anthropic",
    "responses": "openai-responses",
    "gemini": "gemini",
}


class Rig:
    def __init__(self, gateway, http):
        self.gateway, self.http = gateway, http
        self.process = psutil.Process(gateway.process.pid)

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:4])

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    async def send(self, path, body=None, proof=b""):
        async with self.http.request("POST" if body else "GET", path, data=body) as response:
            answer = await response.read()
        assert response.status == 200 and proof in answer, answer[-300:]

    async def cpu_ms(self, call, seconds):
        """CPU for each call, eight at a time, with what the gateway does after answering."""

        async def repeat(until):
            done = 0
            while not done or time.monotonic() < until:
                await call()
                done += 1
            return done

        async def load(seconds):
            until = time.monotonic() + seconds
            done = sum(await asyncio.gather(*(repeat(until) for _ in range(8))))
            await asyncio.sleep(0.6)
            return done

        await load(seconds / 4)
        before = self.cpu_seconds
        done = await load(seconds)
        return 1000 * (self.cpu_seconds - before) / done


def config_for(port):
    table = '[providers.{}]\nwire = "{}"\nbase_url = "http://127.0.0.1:{}/v1"\napi_key = "mock"\n'
    providers = "".join(table.format(*entry, port) for entry in WIRES.items())
    return f'{providers}[apps.bench]\nkey = "{KEY}"\nadmin = true\n'


@asynccontextmanager
async def open_rig(more_config="", files=None, env=None):
    command = [sys.executable, "-m", "tests.bench.upstream"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as upstream,  # noqa: ASYNC220
    ):
        try:
            for name, text in (files or {}).items():
                Path(folder, name).write_text(text)  # noqa: ASYNC240
            config = config_for(int(upstream.stdout.readline())) + more_config
            gateway = Gateway(folder, config, key=KEY, env=env)
            headers = {"x-api-key": KEY, "content-type": "application/json"}
            connector = aiohttp.TCPConnector(limit=0)
            try:
                async with aiohttp.ClientSession(
                    gateway.url, headers=headers, connector=connector
                ) as http:
                    yield Rig(gateway, http)
            finally:
                gateway.stop()
        finally:
            upstream.kill()
