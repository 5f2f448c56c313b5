"""Messages between a server and the children that answer its chats. Nothing on the way stores them.

They go by Redis's publish and subscribe, or else by Unix sockets in the home. Any of them may be lost.
"""

import json
import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from redis import Redis

from jobs.queue.celery_app import BROKER_ERRORS, BrokerDown, make_app
from jobs.settings import Settings

Message = dict[str, Any]
_PATIENCE_SECONDS = 3.0  # with a receiver that has stopped reading


class Mailbox(ABC):
    """A named receiver of messages, which calls `on_message` in a thread of its own."""

    def __init__(self, name: str, on_message: Callable[[Message], None]) -> None:
        self.name = name
        self._on_message = on_message
        self._closed = threading.Event()

    def send(self, to: str, message: Message) -> bool:
        """Send a message, and return False if nobody is listening there."""
        return self._send(to, json.dumps(message | {"from": self.name}).encode())

    @abstractmethod
    def _send(self, to: str, data: bytes) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...


def open_mailbox(settings: Settings, name: str, on_message: Callable[[Message], None]) -> Mailbox:
    try:
        return (_RedisMailbox if settings.broker_url else _SocketMailbox)(settings, name, on_message)
    except BROKER_ERRORS as error:
        raise BrokerDown(error) from error


def _in_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name="mailbox", daemon=True).start()


class _RedisMailbox(Mailbox):
    def __init__(self, settings: Settings, name: str, on_message: Callable[[Message], None]) -> None:
        super().__init__(name, on_message)
        # Through kombu, so that the URL means what it does to Celery.
        self._broker = make_app(settings, "").connection_for_write()
        self._redis = Redis(connection_pool=self._broker.default_channel.pool)
        self._subscription = self._redis.pubsub()
        self._subscription.subscribe(f"nightmill-{name}")
        self._subscription.get_message(timeout=_PATIENCE_SECONDS)  # once it is confirmed, no answer can pass us by
        _in_thread(self._listen)

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                if message := self._subscription.get_message(ignore_subscribe_messages=True, timeout=1):
                    self._on_message(json.loads(message["data"]))
            except BROKER_ERRORS:  # the next call connects and subscribes again
                self._closed.wait(1)
        with suppress(*BROKER_ERRORS):
            self._subscription.close()
            self._broker.release()

    def _send(self, to: str, data: bytes) -> bool:
        try:
            return bool(self._redis.publish(f"nightmill-{to}", data))
        except BROKER_ERRORS:
            return False

    def close(self) -> None:
        self._closed.set()


class _SocketMailbox(Mailbox):
    def __init__(self, settings: Settings, name: str, on_message: Callable[[Message], None]) -> None:
        super().__init__(name, on_message)
        self._folder = settings.home / "mailboxes"
        self._folder.mkdir(exist_ok=True)
        self._lock = threading.Lock()
        self._outgoing: dict[str, socket.socket] = {}
        self._incoming: set[socket.socket] = set()
        self._remove_dead_sockets()
        self._listener = socket.socket(socket.AF_UNIX)
        # It has another name until it listens, or it could be taken for dead.
        with self._address(f"{name}.new") as address:
            self._listener.bind(address)
        self._listener.listen()
        (self._folder / f"{name}.new").replace(self._folder / name)
        _in_thread(self._accept)

    @contextmanager
    def _address(self, name: str) -> Iterator[str]:
        """Yield a short path to a socket, as one may have only 107 bytes and a home's path may be longer."""
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            short = Path(f"/proc/self/fd/{folder}")
            yield str((short if short.exists() else self._folder) / name)
        finally:
            os.close(folder)

    def _connect(self, name: str) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_PATIENCE_SECONDS)
        try:
            with self._address(name) as address:
                connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection

    def _remove_dead_sockets(self) -> None:
        for file in self._folder.iterdir():
            with suppress(OSError):
                try:
                    self._connect(file.name).close()
                except ConnectionRefusedError:
                    if file.suffix != ".new":
                        file.unlink()

    def _accept(self) -> None:
        with suppress(OSError), self._listener:
            while True:
                connection, _ = self._listener.accept()
                self._incoming.add(connection)
                _in_thread(self._read, connection)

    def _read(self, connection: socket.socket) -> None:
        sender = ""
        with suppress(OSError, ValueError), connection, connection.makefile("rb") as lines:
            for message in map(json.loads, lines):
                sender = message["from"]
                self._on_message(message)
        self._incoming.discard(connection)
        with self._lock:
            self._hang_up(sender)

    def _send(self, to: str, data: bytes) -> bool:
        with self._lock:
            try:
                if to not in self._outgoing:
                    for name in [name for name in self._outgoing if not (self._folder / name).exists()]:
                        self._hang_up(name)
                    self._outgoing[to] = self._connect(to)
                self._outgoing[to].sendall(data + b"\n")
            except OSError:
                self._hang_up(to)
                return False
        return True

    def _hang_up(self, name: str) -> None:
        if connection := self._outgoing.pop(name, None):
            connection.close()

    def close(self) -> None:
        with suppress(OSError):
            (self._folder / self.name).unlink()
        for connection in (self._listener, *self._incoming.copy()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # wakes its thread, which closes it
        with self._lock:
            for name in list(self._outgoing):
                self._hang_up(name)
