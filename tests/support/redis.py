"""A real Redis on a free port. It keeps nothing on disk, so a restart empties it."""

import socket
import subprocess

from tests.support.gateway import eventually
from tests.support.needs import free_port, program


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Redis:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(
            [program("redis-server"), *options], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        eventually(lambda: accepts(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()
