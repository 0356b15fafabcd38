"""The listening sockets. They are made before the workers, which all accept from them."""

import errno
import socket
from dataclasses import dataclass

from plugboard.core.errors import ConfigError

BACKLOG = 2048


@dataclass(frozen=True, slots=True)
class Listeners:
    url: str
    sockets: list[socket.socket]

    def drop_stalled_readers(self, seconds: float) -> None:
        """Linux then ends each new connection whose client takes nothing for so long."""
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            milliseconds = int(min(seconds * 1000 + 1, 2**31 - 1))
            for listener in self.sockets:
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)

    def close(self) -> None:
        for listener in self.sockets:
            listener.close()


def listen(host: str, port: int) -> Listeners:
    """On every address that the host has, with one port for all."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        addresses = dict.fromkeys((family, address) for family, _, _, _, address in found)
        for left, (family, (ip, _, *scope)) in enumerate(addresses, 1 - len(addresses)):
            try:
                address = (ip, port, *scope)
                sockets.append(socket.create_server(address, family=family, backlog=BACKLOG))
                port = sockets[0].getsockname()[1]
            except OSError as error:  # `localhost` may name ::1 where IPv6 is off
                is_absent = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
                if not (is_absent and (sockets or left)):
                    raise
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(f"cannot listen on {host}:{port}: {cause}") from None
    return Listeners(f"http://{f'[{host}]' if ':' in host else host}:{port}", sockets)
