"""Prints as JSON the key that Python's `surt` gives each URL in a JSON file, or null where it has none."""

import json
import socket
import sys
from pathlib import Path

import surt


def numeric_address(host):
    """`surt` has the resolver read numeric hosts. This does the same, and can ask no name server."""
    try:
        return host, [], [socket.inet_ntoa(socket.inet_aton(host.decode()))]
    except OSError:
        raise socket.gaierror from None


def key(url):
    try:
        return surt.surt(url)
    except (ValueError, AttributeError):
        return None


socket.gethostbyname_ex = numeric_address
print(json.dumps([key(url) for url in json.loads(Path(sys.argv[1]).read_bytes())]))
