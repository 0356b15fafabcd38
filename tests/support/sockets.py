"""A provider that sends exact bytes, HTTP's own included."""

import json
import socket
import threading
from contextlib import contextmanager, suppress

from tests.support.dialects import chat
from tests.support.provider import Say

ANSWER = json.dumps(chat.whole(Say("Hi"))).encode()
OK = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER)


def read_head(reader):
    return b"".join(iter(lambda: reader.readline().lstrip(b"\r\n"), b"")).decode()


def read_request(reader):
    head = read_head(reader)
    length = head.lower().partition("content-length:")[2].split() or [0]
    reader.read(int(length[0]))
    return head


@contextmanager
def socket_server(*replies, accept=lambda connection: connection, read=read_request):
    """One connection for each list of replies. Each follows a request; then it is closed.

    A reply is bytes, or a function that is given the socket.
    """
    heads, closed = [], threading.Semaphore(0)

    def serve():
        for script in replies:
            with (
                suppress(OSError),
                accept(listener.accept()[0]) as connection,
                connection.makefile("rb") as reader,
            ):
                for reply in script:
                    heads.append(read(reader))
                    reply(connection) if callable(reply) else connection.sendall(reply)
            closed.release()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", heads, closed
