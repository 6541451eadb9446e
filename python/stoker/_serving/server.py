"""HTTP/1.1 with a thread for each connection, and a stop that lets requests finish.

A service's proxy can't do this work. It passes bodies on unread, to any HTTP command, and on a cluster nothing stands
before this server, which then checks the token and the limits itself.
"""

import hmac
import os
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from .bodies import Room, compressed, read_body
from .errors import RequestError, say, summary
from .json_writing import encoded

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_BACKLOG = 4096
_STALL_SECONDS = 60
_LINGER_SECONDS = 2
_WRITE_BYTES = 2**18


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def json_reply(value: Any, status: int = 200) -> Reply:
    return Reply(status, {"Content-Type": "application/json"}, encoded(value))


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Any

    def handle(self) -> None:
        self.close_connection = False
        # An idle connection has no time limit: closing it could race with the proxy's next request.
        while not self.close_connection and self.rfile.peek(1):  # type: ignore[attr-defined]
            with self.server.request_in_progress():
                self.connection.settimeout(_STALL_SECONDS)
                self.handle_one_request()
                self.connection.settimeout(None)

    def handle_expect_100(self) -> bool:
        """Left to `_invite`, so that a body that is too large is never asked for."""
        return True

    def _invite(self) -> None:
        if self.headers.get("Expect", "").lower() == "100-continue" and self.request_version == "HTTP/1.1":
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _check_token(self) -> None:
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        is_right = scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), self.server.token)
        if self.server.token and not is_right:
            raise RequestError("this service needs `Authorization: Bearer TOKEN`", 401)

    def _respond(self) -> None:
        try:
            self._check_token()
            with self.server.room.share() as reserve:
                reply = self._answer(read_body(self.rfile, self.headers, self._invite, reserve))
        except RequestError as error:
            return self.send_error(error.status, str(error))
        self._send(reply)

    def _answer(self, body: bytes) -> Reply:
        method = "GET" if self.command == "HEAD" else self.command
        try:
            reply: Reply = self.server.answer(Request(method, self.path.partition("?")[0], self.headers, body))
        except RequestError as error:
            reply = json_reply({"error": str(error)}, error.status)
        except Exception as error:
            traceback.print_exc()
            reply = json_reply({"error": f"the server failed: {summary(error)}"}, 500)
        body, encoding = compressed(reply.body, self.headers)
        if encoding:
            reply.headers["Content-Encoding"] = encoding
        return reply._replace(body=body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _respond

    def _send(self, reply: Reply) -> None:
        self.close_connection |= self.server.is_stopping
        headers = {
            **reply.headers,
            "Content-Length": len(reply.body),
            "Connection": "close" if self.close_connection else "keep-alive",
        }
        head = f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\n"
        head += "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n"
        body = memoryview(b"" if self.command == "HEAD" else reply.body)
        # In pieces, because the socket's time limit applies to a whole write.
        self.wfile.write(head.encode() + body[:_WRITE_BYTES])
        for start in range(_WRITE_BYTES, len(body), _WRITE_BYTES):
            self.wfile.write(body[start : start + _WRITE_BYTES])

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """For a request that wasn't read to its end, after which the connection is of no use."""
        self.close_connection = True
        self._send(json_reply({"error": (message or HTTPStatus(code).phrase)[:300]}, code))
        # Closing with unread data resets the connection, and the client would lose the reply.
        self.connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + _LINGER_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            self.connection.settimeout(left)
            if not self.connection.recv(2**16):
                break

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server:
    """Listens at a host and port, or at the path of a Unix socket. Every request needs `token`, unless it is empty."""

    def __init__(self, address: tuple[str, int] | str, token: bytes, answer: Callable[[Request], Reply]):
        if isinstance(address, str):
            self._listener = socket.create_server(address, family=socket.AF_UNIX, backlog=_BACKLOG)
            self.address = address
        else:
            family, _, _, _, found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
            self._listener = socket.create_server(found, family=family, backlog=_BACKLOG)
            self.address = f"{address[0]}:{self._listener.getsockname()[1]}"
        self._listener.setblocking(False)
        self.token = token
        self.room = Room()
        self.answer = answer
        self.is_stopping = False
        self._in_progress = 0
        self._finished = threading.Condition()

    @contextmanager
    def request_in_progress(self) -> Iterator[None]:
        with self._finished:
            self._in_progress += 1
        try:
            yield
        finally:
            with self._finished:
                self._in_progress -= 1
                self._finished.notify()

    def _talk(self, connection: socket.socket, address: Any) -> None:
        with connection, suppress(OSError):
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            _Connection(connection, address, self)  # type: ignore[arg-type]

    def _accept(self) -> None:
        try:
            threading.Thread(target=self._talk, args=self._listener.accept(), daemon=True).start()
        except (BlockingIOError, ConnectionError):
            pass
        except (OSError, RuntimeError) as error:
            # Out of descriptors or threads, until some connection closes.
            say(f"warning: can't accept a connection: {error}")
            time.sleep(0.5)

    def serve_until_signalled(self) -> None:
        # A signal may reach any thread, and only this pipe would then wake the main one.
        signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        poll.register(signals, select.POLLIN)
        while not self.is_stopping:
            for descriptor, _ in poll.poll():
                if descriptor == signals:
                    self.is_stopping = any(number in STOP_SIGNALS for number in os.read(signals, 64))
                else:
                    self._accept()
        self._listener.close()
        say("stopping after the requests in progress")
        with self._finished:
            self._finished.wait_for(lambda: not self._in_progress)
