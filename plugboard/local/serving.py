"""Runs the model server as a child process for the length of a `with` block."""

import json
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from plugboard.local.errors import LocalModelError

if TYPE_CHECKING:
    from plugboard.local.model_files import ModelFile

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
EXTRA_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub", "safetensors", "ml_dtypes")


@dataclass(frozen=True)
class LocalModel:
    id: str
    base_url: str
    api_key: str = field(repr=False)
    context: int


@contextmanager
def serve_local_model(name: str | None, data_dir: Path) -> Iterator[LocalModel]:
    """Serve a .gguf path, a hub file `owner/repo/file.gguf` or a SmolLM2-style hub repo."""
    if missing := [package for package in EXTRA_PACKAGES if find_spec(package) is None]:
        raise LocalModelError(
            f"The local model needs packages that are not installed: {', '.join(missing)}.\n"
            "In plugboard's source folder, run: pip install '.[local]'"
        )
    from plugboard.local.model_files import obtain_model_file

    model_file = obtain_model_file(DEFAULT_MODEL if name is None else name, data_dir / "models")
    api_key = secrets.token_urlsafe(32)
    with _server_process(model_file, api_key) as address:
        context = _served_context(address, api_key)
        yield LocalModel(model_file.id, f"http://{address}/v1", api_key, context)


@contextmanager
def _server_process(model_file: "ModelFile", api_key: str) -> Iterator[str]:
    settings = json.dumps({**vars(model_file), "api_key": api_key}, default=str)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("server_process.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Out of reach of Ctrl-C, so that the gateway can finish its open requests.
            start_new_session=True,
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            # Not in the arguments, where any local user could read the key.
            print(settings, file=child.stdin, flush=True)
            if not (url := child.stdout.readline().strip()):
                status = child.wait()
                log.seek(0)
                raise LocalModelError(
                    f"llama.cpp could not load {model_file.path}: {_cause(log.read(), status)}\n"
                    "Choose another chat model, or delete the file if it is damaged."
                )
            yield url.removeprefix("http://")
        finally:
            child.kill()


def _cause(log: str, status: int) -> str:
    # llama.cpp logs the root cause first; a Python traceback ends with it.
    lines = log.strip().splitlines() or [f"exit status {status}"]
    return lines[-1] if lines[0].startswith("Traceback") else lines[0].split(" E ", 1)[-1]


def _served_context(address: str, api_key: str) -> int:
    # http.client ignores proxy variables, which must not apply to loopback.
    with closing(HTTPConnection(address, timeout=60)) as connection:
        try:
            connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
            return int(json.load(connection.getresponse())["default_generation_settings"]["n_ctx"])
        except (OSError, ValueError, KeyError) as error:
            raise LocalModelError(
                f"The local model started but does not answer at {address}: {error!r}\n"
                "Check that memory is free and that no firewall blocks loopback."
            ) from error
