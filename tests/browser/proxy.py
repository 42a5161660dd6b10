"""nginx with TLS in front of an archive. Its certificate and configuration come from the production guide."""

import base64
import hashlib
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from harness import PROJECT, PROXIED_HOSTS, Archive

GUIDE = PROJECT / "docs/guides/production.md"
PUBLIC_PORT = "8443"
#: The guide's port for each of `PROXIED_HOSTS`, by the flag that moves it.
LOCAL_PORTS = {"--http": "8470", "--replay": "8471", "--closed-replay": "8469"}


def from_guide(pattern: str) -> str:
    found = re.search(pattern, GUIDE.read_text(), re.DOTALL)
    return found[1] if found else sys.exit(f"{GUIDE} has nothing like {pattern}")


@contextmanager
def reserved_port() -> Iterator[int]:
    """While a socket is bound and does not listen, only a server that names its port can have it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def with_settings(archive: Archive, lines: str) -> Iterator[None]:
    archive.run("id")
    file = archive.repository / "config.toml"
    file.write_text(lines + (file.read_text() if file.exists() else ""))
    try:
        yield
    finally:
        file.write_text(file.read_text().replace(lines, ""))


def wait_for(server: subprocess.Popen[bytes], port: int) -> None:
    for _ in range(2400):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert server.poll() is None, "nginx ended before it was ready"
        time.sleep(0.05)
    raise AssertionError("nginx does not listen")


class Proxy:
    def __init__(self, folder: Path) -> None:
        commands = from_guide(r"```sh\n(mkdir proxy\n.*?)```")
        subprocess.run(["bash", "-ec", commands], cwd=folder, check=True)
        self.keys = folder / "proxy"

    @property
    def trusting_flag(self) -> str:
        """Makes Chromium trust this one key. If it only ignored certificate errors, it would cache nothing."""
        key = x509.load_pem_x509_certificate((self.keys / "cert.pem").read_bytes()).public_key()
        digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
        return f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"

    @contextmanager
    def serving(self, archive: Archive, *options: str) -> Iterator[str]:
        """As `Archive.serving`, with the archive's addresses those of the proxy."""
        with ExitStack() as stack:
            in_guide = [PUBLIC_PORT, *LOCAL_PORTS.values()]
            ports = {port: stack.enter_context(reserved_port()) for port in in_guide}
            http, replay, closed = (f"https://{host}:{ports[PUBLIC_PORT]}" for host in PROXIED_HOSTS)
            settings = f"http_url = '{http}'\nreplay_url = '{replay}'\nclosed_url = '{closed}'\n"
            stack.enter_context(with_settings(archive, settings))
            for flag, port in LOCAL_PORTS.items():
                options += (flag, f"127.0.0.1:{ports[port]}")
            address = stack.enter_context(archive.serving(*options))
            archive.http, archive.replay = http, replay
            archive.direct = f"http://127.0.0.1:{ports[LOCAL_PORTS['--http']]}"

            folder = Path(stack.enter_context(TemporaryDirectory()))
            for key in self.keys.iterdir():
                (folder / key.name).symlink_to(key)
            text = from_guide(r"nginx\.conf <<'END'\n(.*?)\nEND")
            (folder / "nginx.conf").write_text(re.sub(r"(?<=:)\d{4}\b", lambda it: str(ports[it[0]]), text))
            command = ["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off;"]
            nginx = stack.enter_context(subprocess.Popen(command))
            stack.callback(nginx.terminate)
            wait_for(nginx, ports[PUBLIC_PORT])
            yield address
