"""A process that has loaded the app and done nothing else, and forks a copy of itself on request.

The worker can't fork itself safely, because Temporal's SDK has started threads in it.
"""

import faulthandler
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

Serve = Callable[[socket.socket], None]


class Forker:
    """Make one before the event loop or any other thread starts. Each copy runs `serve` on its socket.

    When the worker ends, even by SIGKILL, the forker kills every copy.
    """

    def __init__(self, serve: Serve) -> None:
        self.control, theirs = socket.socketpair()
        sys.stdout.flush()
        sys.stderr.flush()
        if os.fork() == 0:
            try:
                self.control.close()
                _fork_on_request(theirs, serve)
            finally:
                os._exit(0)
        theirs.close()

    def fork(self) -> tuple[socket.socket, socket.socket]:
        """Start a copy. Returns a socket to it, and a socket on which its exit code will be written.

        Closing the second kills the copy.
        """
        (ours, theirs), (status, their_status) = socket.socketpair(), socket.socketpair()
        with theirs, their_status:
            socket.send_fds(self.control, [b"+"], [theirs.fileno(), their_status.fileno()])
        return ours, status


def _fork_on_request(control: socket.socket, serve: Serve) -> None:
    # Ctrl-C and service managers signal the whole group, but it is the worker that drains. A handler is
    # used because SIG_IGN would pass to the programs that a tool starts.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    copies: dict[socket.socket, BaseProcess] = {}
    try:
        while True:
            # Code that forks would hold a copy's sentinel open, so exits are also looked for each second.
            ready = wait([control, *copies, *(each.sentinel for each in copies.values())], timeout=1)
            for status, copy in list(copies.items()):
                if status in ready or copy.sentinel in ready or not copy.is_alive():
                    _end(copies.pop(status), status)
            if control in ready:
                request, descriptors, _, _ = socket.recv_fds(control, 1, 2)
                if not request:
                    return
                connection, status = (socket.socket(fileno=each) for each in descriptors)
                with connection:
                    if started := _start(serve, connection, [control, status, *copies]):
                        copies[status] = started
                    else:
                        status.close()
    finally:
        for status, copy in copies.items():
            _end(copy, status)


def _start(serve: Serve, connection: socket.socket, not_its_own: list[socket.socket]) -> BaseProcess | None:
    def main() -> None:
        for each in not_its_own:
            each.close()
        connection.set_inheritable(False)
        # After a segmentation fault, this writes the line of the app that led to it.
        faulthandler.enable()
        serve(connection)

    copy = multiprocessing.get_context("fork").Process(target=main, name="perdure-isolated")
    try:
        copy.start()
    except OSError as error:
        print(f"A process for the app's code can't be started: {error}", file=sys.stderr)
        return None
    return copy


def _end(copy: BaseProcess, status: socket.socket) -> None:
    copy.kill()
    copy.join()
    with status, suppress(OSError):
        status.sendall(str(copy.exitcode).encode())
    copy.close()
