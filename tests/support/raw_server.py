"""A server on blocking sockets and threads, so that a test decides every byte, and how the connection ends."""

import asyncio
import contextlib
import socket
import socketserver
import struct
import threading
from email.parser import BytesHeaderParser

import ssepipe

KEY = "key-0123456789"
QUICK = ssepipe.Retry(attempts=2, max_delay=0.01)


def head(status=200, **headers):
    fields = {"Content_Type": "text/event-stream", "Connection": "close", **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def whole(body=b"data: 1\n\n", status=200, **headers):
    return head(status, Content_Length=len(body), **headers) + body


class Exchange:
    """One request, and the socket to answer on."""

    def __init__(self, sock, file, first_line):
        self.socket, self.send = sock, sock.sendall
        self.method, self.target, _ = first_line.decode().split(" ")
        fields = b"".join(iter(lambda: file.readline().removeprefix(b"\r\n"), b""))
        self.headers = BytesHeaderParser().parsebytes(fields)
        self.body = file.read(int(self.headers.get("Content-Length", 0)))
        self.raw = first_line + fields + self.body

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def say_goodbye(self):
        if hasattr(self.socket, "unwrap"):
            self.socket.setblocking(False)  # sends TLS's close_notify without waiting for the answer
            with contextlib.suppress(OSError):
                self.socket.unwrap()

    def wait_for_close(self):
        while self.socket.recv(4096):
            pass


class RawServer(socketserver.ThreadingTCPServer):
    """`reply` is bytes, or a function of the `Exchange` that may return some. True keeps the connection open."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, reply, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.reply, self.tls = reply, tls
        self.requests, self.connections = [], 0
        self._closed = threading.Semaphore(0)  # released for each connection that has ended
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    async def until_closed(self):
        assert await asyncio.to_thread(self._closed.acquire, timeout=20), "no connection has ended"

    def process_request_thread(self, sock, _):
        self.connections += 1
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), sock:
            sock = self.tls.wrap_socket(sock, server_side=True) if self.tls else sock
            with sock, sock.makefile("rb") as file:
                self._answer(sock, file)
        self._closed.release()

    def _answer(self, sock, file):
        while first_line := file.readline():
            self.requests.append(exchange := Exchange(sock, file, first_line))
            answer = self.reply(exchange) if callable(self.reply) else self.reply
            if answer is not True:
                sock.sendall(answer or b"")
                return


async def bytes_of(source):
    """What arrived, and the error that ended it."""
    reads = []
    try:
        async for data in source:
            reads.append(data)
    except ssepipe.StreamError as error:
        return b"".join(reads), error
    return b"".join(reads), None
