"""The "URLs" of docs/reference/formats/format.md."""

import re
from typing import NamedTuple

SCHEME = rb"[A-Za-z][A-Za-z0-9+.-]*"
WHITE_SPACE = b"\t\n\f\r "
DEFAULT_PORTS = {b"http": b"80", b"ws": b"80", b"https": b"443", b"wss": b"443", b"ftp": b"21"}


class Parts(NamedTuple):
    """Each is canonical and has its delimiter, so that joined they are the URL."""

    scheme: bytes
    user: bytes
    host: bytes
    port: bytes
    path: bytes
    query: bytes


def _escape(text: bytes) -> bytes:
    def recode(found: re.Match[bytes]) -> bytes:
        byte = bytes.fromhex(found[1].decode()) if found[1] else found[0]
        return byte if re.fullmatch(rb"[A-Za-z0-9._~-]", byte) else b"%%%02X" % byte[0]

    return re.sub(rb'%([0-9A-Fa-f]{2})|[%"<>]|[^!-~]', recode, text)


def _unwrap(url: str) -> bytes:
    text = url.encode().strip(WHITE_SPACE)
    return text[1:-1].strip(WHITE_SPACE) if text.startswith(b"<") and text.endswith(b">") else text


def _host(host: bytes) -> bytes:
    labels = [
        label if label.isascii() or len(label) > 255 else b"xn--" + label.decode().encode("punycode")
        for label in host.lower().split(b".")
    ]
    host = _escape(_escape(b".".join(labels)).lower().rstrip(b"."))
    return host if host.endswith(b"]") else host.replace(b":", b"%3A")


def _path(path: bytes) -> bytes:
    segments = _escape(path).split(b"/")[1:]
    kept: list[bytes] = []
    for segment in segments:
        if segment == b"..":
            del kept[-1:]
        elif segment != b".":
            kept.append(segment)
    if segments[-1:] in ([b"."], [b".."]):
        kept.append(b"")
    return b"/" + b"/".join(kept)


def _parts(url: str) -> Parts | None:
    found = re.match(b"(" + SCHEME + rb")://([^/?#]*@)?([^/?#]*)([^?#]*)([^#]*)", _unwrap(url))
    if not found:
        return None
    scheme, user, host, path, query = found.groups(b"")
    port = b""
    if with_port := re.search(rb":([0-9]*)\Z", host):
        host, port = host[: with_port.start()], with_port[1].lstrip(b"0")
    port = b"" if port in (b"", DEFAULT_PORTS.get(scheme.lower())) else b":" + port
    return Parts(scheme.lower() + b"://", _escape(user), _host(host), port, _path(path), _escape(query))


def canonical(url: str) -> bytes:
    if parts := _parts(url):
        return b"".join(parts)
    text = _unwrap(url)
    if scheme := re.match(SCHEME + b":", text):
        return scheme[0].lower() + _escape(text[scheme.end() :])
    return _escape(text).replace(b":", b"%3A")


def _loosen(text: bytes) -> bytes:
    def decode(found: re.Match[bytes]) -> bytes:
        byte = bytes.fromhex(found[1].decode())
        return byte if b"!" <= byte <= b"~" and byte not in b"%#" else found[0]

    return re.sub(rb"%(..)", decode, text).lower()


def surt(url: str) -> bytes:
    parts = _parts(url)
    if not parts or not parts.host:
        return canonical(url)
    labels = re.sub(rb"^www[0-9]*\.", b"", parts.host).split(b".")
    path = b"/".join(filter(None, _loosen(parts.path).split(b"/")))
    key = b",".join(reversed(labels)) + parts.port + b")/" + path
    if query := _loosen(parts.query[1:]):
        key += b"?" + b"&".join(sorted(query.split(b"&"), key=lambda part: part.split(b"=", 1)))
    return key
