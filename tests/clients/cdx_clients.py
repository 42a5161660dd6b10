"""Lists captures with public CDX clients, as JSON: for each search, its requests and its captures' fields.

cdx_clients.py HOST:PORT '[["cdx_toolkit" or "wayback", PATH, URL, OPTIONS], ...]'
"""

import json
import os
import sys
from urllib.parse import urlsplit

import requests

server, searches = sys.argv[1], json.loads(sys.argv[2])
asked = []
send = requests.Session.send


def send_to_server(session, request, **settings):
    assert urlsplit(request.url).netloc == server, request.url
    asked.append(request.url)
    return send(session, request, **{**settings, "proxies": {}})


def with_cdx_toolkit(endpoint, url, options):
    os.environ.update(CDXT_DEFAULT_MIN_RETRY_INTERVAL="0", CDXT_MAX_ERRORS="0")
    import cdx_toolkit

    for capture in cdx_toolkit.CDXFetcher(source=endpoint).iter(url, **options):
        yield [capture.get(name, "-") for name in ("timestamp", "url", "mime", "status")]


def with_wayback(endpoint, url, options):
    import wayback

    # It has no setting for another server.
    wayback._client.CDX_SEARCH_URL = endpoint
    session = wayback.WaybackSession(retries=0, search_calls_per_second=0, memento_calls_per_second=0)
    for it in wayback.WaybackClient(session).search(url, **options):
        yield [f"{it.timestamp:%Y%m%d%H%M%S}", it.original, it.mimetype, str(it.statuscode or "-")]


def search(client, path, url, options):
    asked.clear()
    captures = {"cdx_toolkit": with_cdx_toolkit, "wayback": with_wayback}[client]
    lines = [" ".join(fields) for fields in captures(f"http://{server}{path}", url, options)]
    return {"requests": len(asked), "lines": lines}


requests.Session.send = send_to_server
print(json.dumps([search(*it) for it in searches]))
