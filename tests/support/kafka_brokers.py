"""Kafka brokers on 127.0.0.1 that give the answers which confluent-kafka's own mock cannot be told to give."""

import ctypes
import socketserver
import struct
import threading
from contextlib import contextmanager

import confluent_kafka.cimpl


@contextmanager
def steerable_cluster():
    """librdkafka's mock cluster. Yields its address, and a function that sets the error code of a topic."""
    library, pointer = ctypes.CDLL(confluent_kafka.cimpl.__file__), ctypes.c_void_p
    library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = pointer
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    owner = pointer(library.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
    cluster = pointer(library.rd_kafka_mock_cluster_new(owner, 1))
    try:
        address = library.rd_kafka_mock_cluster_bootstraps(cluster).decode()
        yield address, lambda topic, code: library.rd_kafka_mock_topic_set_error(cluster, topic.encode(), code)
    finally:
        library.rd_kafka_mock_cluster_destroy(cluster)
        library.rd_kafka_destroy(owner)


_METADATA, _SASL_HANDSHAKE, _API_VERSIONS, _SASL_AUTHENTICATE = 3, 17, 18, 36
_VERSIONS = struct.pack(
    ">i12h", 4, _METADATA, 0, 4, _SASL_HANDSHAKE, 0, 1, _API_VERSIONS, 0, 0, _SASL_AUTHENTICATE, 0, 0
)


class _RefusingLogins(socketserver.StreamRequestHandler):
    def handle(self):
        while size := self.rfile.read(4):
            kind, version, number = struct.unpack_from(">hhi", self.rfile.read(int.from_bytes(size)))
            body = {
                _API_VERSIONS: struct.pack(">h", 35 if version else 0) + _VERSIONS,  # 35: ask again in version 0
                _SASL_HANDSHAKE: struct.pack(">hih5s", 0, 1, 5, b"PLAIN"),
                _SASL_AUTHENTICATE: struct.pack(">hh7si", 58, 7, b"Invalid", 0),  # 58: authentication failed
            }[kind]
            self.wfile.write(struct.pack(">ii", len(body) + 4, number) + body)


@contextmanager
def broker_that_refuses_logins():
    """Yields its address."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _RefusingLogins) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
