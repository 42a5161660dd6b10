"""Lists captures with a public CDX client, as JSON: the requests that it made, and each capture's fields.

cdx_clients.py cdx_toolkit|wayback ENDPOINT URL OPTIONS_AS_JSON
"""

import json
import os
import sys
from urllib.parse import urlsplit

import requests

client, endpoint, url, options = *sys.argv[1:4], json.loads(sys.argv[4])
asked = []
send = requests.Session.send


def send_to_endpoint(session, request, **settings):
    assert urlsplit(request.url).netloc == urlsplit(endpoint).netloc, request.url
    asked.append(request.url)
    return send(session, request, **{**settings, "proxies": {}})


def with_cdx_toolkit():
    os.environ.update(CDXT_DEFAULT_MIN_RETRY_INTERVAL="0", CDXT_MAX_ERRORS="0")
    import cdx_toolkit

    for capture in cdx_toolkit.CDXFetcher(source=endpoint).iter(url, **options):
        yield [capture.get(name, "-") for name in ("timestamp", "url", "mime", "status")]


def with_wayback():
    import wayback

    # It has no setting for another server.
    wayback._client.CDX_SEARCH_URL = endpoint
    session = wayback.WaybackSession(retries=0, search_calls_per_second=0, memento_calls_per_second=0)
    for it in wayback.WaybackClient(session).search(url, **options):
        yield [f"{it.timestamp:%Y%m%d%H%M%S}", it.original, it.mimetype, str(it.statuscode or "-")]


requests.Session.send = send_to_endpoint
lines = [" ".join(fields) for fields in {"cdx_toolkit": with_cdx_toolkit, "wayback": with_wayback}[client]()]
print(json.dumps({"requests": len(asked), "lines": lines}))
