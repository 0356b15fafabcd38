"""Runs a client in a network namespace, from which only the given loopback ports lead out.

Run as a script, this file is the first process in there: it listens on those ports, hands the
sockets out to the test, and becomes the client.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache

_IP = shutil.which("ip", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
_ENTER = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    f'{_IP} link set lo up && exec "$@"',
    "-",
]


@cache
def _is_available():
    if not (_IP and shutil.which("unshare")):
        return False
    return subprocess.run([*_ENTER, "true"], capture_output=True).returncode == 0


@contextmanager
def isolated(command, ports, **options):
    """The started process. Where the system gives no namespace, it runs without one."""
    if not _is_available():
        with subprocess.Popen(command, **options) as process:
            yield process
        return
    ours, theirs = socket.socketpair()
    script = [sys.executable, "-I", __file__, str(theirs.fileno()), ",".join(map(str, ports))]
    with theirs:
        process = subprocess.Popen(
            [*_ENTER, *script, *command], pass_fds=[theirs.fileno()], **options
        )
    with ours:
        listeners = [socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, len(ports))[1]]
    for listener in listeners:
        _in_background(_relay, listener)
    try:
        with process:
            yield process
    finally:
        for listener in listeners:
            listener.shutdown(socket.SHUT_RDWR)


def _in_background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _relay(listener):
    with listener, suppress(OSError):
        while True:
            _in_background(_join, listener.accept()[0])


def _join(inside):
    with inside, suppress(OSError), socket.create_connection(inside.getsockname()) as outside:
        answers = _in_background(_copy, outside, inside)
        _copy(inside, outside)
        answers.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    channel, ports, *command = sys.argv[1:]
    servers = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",")]
    with socket.socket(fileno=int(channel)) as test:
        socket.send_fds(test, [b"."], [server.fileno() for server in servers])
    os.execvp(command[0], command)
