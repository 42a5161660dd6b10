"""A TCP proxy on loopback that holds every byte back, for kernels without netem."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

CHUNK_BYTES = 1 << 20
# What may be on the line at once in each direction, as a number of reads.
MOST_CHUNKS = 4096


def carry(source: socket.socket, sink: socket.socket, seconds: float, reads: list[int]) -> None:
    line: queue.Queue[tuple[float, bytes]] = queue.Queue(MOST_CHUNKS)

    def take() -> None:
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                reads.append(len(chunk))
                line.put((time.monotonic() + seconds, chunk))
        line.put((time.monotonic() + seconds, b""))

    def give() -> None:
        with suppress(OSError):
            for due, chunk in iter(line.get, None):
                time.sleep(max(0.0, due - time.monotonic()))
                if not chunk:
                    sink.shutdown(socket.SHUT_WR)
                    return
                sink.sendall(chunk)

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for work in take, give:
        threading.Thread(target=work, daemon=True).start()


@contextmanager
def delayed(address: str, round_trip_seconds: float, reads: list[int]) -> Iterator[str]:
    """Give an address for the peer at `/ip4/127.0.0.1/tcp/PORT/p2p/ID` that is this much further away.

    With a delay, `reads` gets the size of all that passes, in both directions.
    """
    if not round_trip_seconds:
        yield address
        return
    parts = address.split("/")
    target = (parts[2], int(parts[4]))

    def accept() -> None:
        with suppress(OSError):
            for near, _ in iter(listener.accept, None):
                far = socket.create_connection(target)
                carry(near, far, round_trip_seconds / 2, reads)
                carry(far, near, round_trip_seconds / 2, reads)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield "/".join([*parts[:4], str(listener.getsockname()[1]), *parts[5:]])
