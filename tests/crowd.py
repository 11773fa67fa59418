"""Many commands at once without a process for each: what the thin client would send, on bare connections."""

import os
import select
from contextlib import suppress

from batchyard.gateway import thin


def connect_as(uid, socket):
    """Needs root for any uid but this process's own."""
    own = os.geteuid()
    os.seteuid(uid)
    try:
        return thin.connect(bytes(socket))
    finally:
        os.seteuid(own)


def begin(uid, socket, command, *arguments):
    """The connection on which the answer will come."""
    connection, words = connect_as(uid, socket), "".join(f"{word}\0" for word in arguments).encode()
    greeting = (os.urandom(12).hex().encode(), command.encode(), b"/", 0o22, 1, b"", b"", words)
    thin.send(connection, thin.pack(thin.COMMAND, thin.VERSION, *greeting))
    return connection


def outcome(connection):
    """The command's exit code and output."""
    try:
        while (frame := thin.receive(connection))[0] != thin.EXIT:
            pass
    finally:
        connection.close()
    return int(frame[1][0]), b"".join(frame[1][2::2]).decode()


def flood(uid, socket, width, *command):
    """Keeps that many of the command going, for good. With no command, its connections say nothing."""
    poll, connections = select.epoll(), {}
    while True:
        while len(connections) < width:
            connection = begin(uid, socket, *command) if command else connect_as(uid, socket)
            connections[connection.fileno()] = connection
            poll.register(connection, select.EPOLLIN)
        for descriptor, _ in poll.poll():
            with suppress(ConnectionError):
                if connections[descriptor].recv(1 << 20):
                    continue
            connections.pop(descriptor).close()
