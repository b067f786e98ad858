"""Inactivity timeout and cancellation for DICOM connections."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from pynetdicom import evt
from pynetdicom.events import Event, EventHandlerType

type PollCallback = Callable[[], object]

_POLL_INTERVAL_S = 0.1
_A_ABORT = b"\x07"


class Watchdog:
    """Monitors each connection that is bound to its ``handlers``, and shuts them down on exit or interruption.

    pynetdicom's timeout spans a whole message: it would abort a large scan on a slow network, and it never fires in the
    middle of a PDU. C-CANCEL takes effect only between instances, and a cube is one instance.

    Attributes
    ----------
    interruption
        The cause of the shutdown: a ``TimeoutError``, or the exception that `on_poll` raised.
    aborted
        Whether the peer sent an A-ABORT, as opposed to a lost connection.
    """

    def __init__(self, timeout_s: float, on_poll: PollCallback | None) -> None:
        self.interruption: Exception | None = None
        self.aborted = False
        self.received_bytes = 0
        self.connections: list[socket.socket] = []
        self.handlers: list[EventHandlerType] = [
            (evt.EVT_ACSE_SENT, self._track_socket),  # precedes the connection attempt
            (evt.EVT_CONN_OPEN, self._on_open),
            (evt.EVT_DATA_RECV, self._on_received),
            (evt.EVT_DATA_SENT, self._on_traffic),
        ]
        self._sockets: set[socket.socket] = set()
        self._timeout_s, self._on_poll = timeout_s, on_poll
        self._last_traffic = time.monotonic()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._poll_until_stopped, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._shut_down_sockets()
        for tracked_socket in list(self._sockets):  # pynetdicom leaves a socket open if its shutdown fails
            tracked_socket.close()

    def interrupt(self, cause: Exception) -> None:
        """Shut the connections down at the next poll. The first `cause` is kept."""
        self.interruption = self.interruption or cause

    def _poll_until_stopped(self) -> None:
        while not self._stopped.wait(_POLL_INTERVAL_S):
            try:
                if self._on_poll:
                    self._on_poll()
            except Exception as cause:  # re-raised on the calling thread
                self.interrupt(cause)
            if time.monotonic() - self._last_traffic > self._timeout_s:
                self.interrupt(TimeoutError())
            if self.interruption:
                self._shut_down_sockets()

    def _shut_down_sockets(self) -> None:
        for connection in self.connections:
            # The base class's method bypasses the TLS layer, which another thread is using.
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _track_socket(self, event: Event) -> socket.socket | None:
        if event.assoc.dul.socket and (tracked_socket := event.assoc.dul.socket.socket):
            self._sockets.add(tracked_socket)
            return tracked_socket
        return None

    def _on_open(self, event: Event) -> None:
        if connection := self._track_socket(event):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.connections.append(connection)

    def _on_received(self, event: Event) -> None:
        self.received_bytes += len(event.data)
        self.aborted |= event.data.startswith(_A_ABORT)
        self._on_traffic(event)

    def _on_traffic(self, _: Event) -> None:
        self._last_traffic = time.monotonic()
