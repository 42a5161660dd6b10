#!/usr/bin/env python3
"""Measure how `serve` answers beside 200 slow readers, 1,000 idle connections and 36 abandoned exports.

load    the slowest ordinary replay and API read, while the load comes and while it lasts; then a stop
"""

import http.client
import os
import random
import resource
import signal
import socket
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from daemons import Daemon, warchain_server
from harness import MIB, Bench

SLOW_READERS, IDLE_CONNECTIONS, EXPORTS = 200, 1000, 36
SLOW_BYTES_A_SECOND = 50_000
FILM, FILM_BYTES = "https://films.example/long", 32 * MIB
EXPORT = "/api/v1/export/news?format=wacz"
#: How long the exports' clients wait before they go, and how long the load is watched after that.
EXPORT_SECONDS, WATCH_SECONDS = 13, 10
GAP_SECONDS = 0.1


@dataclass
class Reads:
    """How long each ordinary request of one kind took, on a new connection."""

    seconds: list[float] = field(default_factory=list)
    failures: int = 0

    def make(self, base: str, path: str) -> None:
        start, connection = time.perf_counter(), http.client.HTTPConnection(urlsplit(base).netloc, timeout=30)
        try:
            connection.request("GET", path)
            answer = connection.getresponse()
            self.failures += not answer.read() or answer.status != 200
        except (OSError, http.client.HTTPException):
            self.failures += 1
        self.seconds.append(time.perf_counter() - start)
        connection.close()


def connect(stack: ExitStack, base: str, path: str | None = None) -> socket.socket:
    """A connection that has asked for `path`, or for nothing."""
    place = urlsplit(base)
    connection = stack.enter_context(socket.create_connection((place.hostname, place.port), timeout=30))
    if path:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {place.netloc}\r\n\r\n".encode())
    connection.setblocking(False)
    return connection


@contextmanager
def ordinary_reads(server: Daemon, pages: Sequence[tuple[str, str]]) -> Iterator[dict[str, Reads]]:
    replay, api, done = Reads(), Reads(), threading.Event()

    def read() -> None:
        choose = random.Random(1)
        while not done.wait(GAP_SECONDS):
            stamp, url = choose.choice(pages)
            replay.make(server.replay, f"/news/{stamp}/{url}")
            api.make(server.http, f"/api/v1/search?url={quote(url, safe='')}")

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield {"replay": replay, "API read": api}
    finally:
        done.set()
        reader.join()


def read_slowly(received: dict[socket.socket, int], seconds: float) -> None:
    """Read from each connection at the slow rate, and drop those that end."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for connection in list(received):
            try:
                part = connection.recv(int(SLOW_BYTES_A_SECOND * GAP_SECONDS))
            except BlockingIOError:
                continue
            except OSError:
                part = b""
            if part and (received[connection] or part.startswith(b"HTTP/1.1 200")):
                received[connection] += len(part)
            else:
                del received[connection]
        time.sleep(GAP_SECONDS)


def temporary_bytes(server: Daemon) -> int:
    """The size of the server's open files that have no name."""
    total = 0
    for link in Path(f"/proc/{server.process_id}/fd").iterdir():
        with suppress(OSError):
            status = link.stat()
            total += 0 if status.st_nlink else status.st_size
    return total


def seconds_to_stop(server: Daemon) -> float:
    start = time.perf_counter()
    os.kill(server.process_id, signal.SIGTERM)
    ended = os.waitid(os.P_PID, server.process_id, os.WEXITED | os.WNOWAIT)
    assert ended and (ended.si_code, ended.si_status) == (os.CLD_EXITED, 0), ended
    return time.perf_counter() - start


def load(bench: Bench) -> None:
    repository, film = bench.fresh("load-repository"), bench.work / "film"
    bench.warchain(repository, "put", bench.news() / "a", "--collection", "news")
    film.write_bytes(random.Random(2).randbytes(FILM_BYTES))
    cid = bench.warchain(repository, "put", film, "--url", FILM).json()["root"]
    cid = bench.warchain(repository, "ls", cid).rows()[0]["cid"]
    rows = bench.warchain(repository, "ls", "news").rows()
    pages = [("".join(filter(str.isdigit, row["time"])), row["url"]) for row in rows if row["status"] == 200]

    with warchain_server(bench, repository) as server, ExitStack() as stack:
        # Only now, so that the server keeps the usual limit.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        downloads = [(server.replay, f"/web/2024id_/{FILM}"), (server.http, f"/api/v1/get/{cid}")]
        with ordinary_reads(server, pages) as kinds:
            received = {connect(stack, *downloads[number % 2]): 0 for number in range(SLOW_READERS)}
            for number in range(IDLE_CONNECTIONS):
                connect(stack, downloads[number % 2][0])
            with ExitStack() as abandoned:
                for _ in range(EXPORTS):
                    connect(abandoned, server.http, EXPORT)
                read_slowly(received, EXPORT_SECONDS)
            read_slowly(received, WATCH_SECONDS)
        for kind, reads in kinds.items():
            bench.figure(f"{kind}: median, seconds", statistics.median(reads.seconds))
            bench.figure(f"{kind}: slowest of {len(reads.seconds)}, seconds", max(reads.seconds), most=1)
            bench.figure(f"{kind}: failures", reads.failures, most=0)
        bench.figure(
            "slow readers that are still served", sum(map(bool, received.values())), least=SLOW_READERS
        )
        bench.figure("temporary files of abandoned exports, MiB", temporary_bytes(server) / MIB, most=0)
        bench.figure("peak MiB", server.peak_bytes() / MIB)

        for _ in range(EXPORTS):
            connect(stack, server.http, EXPORT)
        read_slowly(received, 1)
        bench.figure("SIGTERM with as many exports under way, seconds", seconds_to_stop(server), most=5)


def main() -> None:
    bench = Bench(__doc__, ["load"])
    load(bench)
    bench.finish()


if __name__ == "__main__":
    main()
