"""A stock Firefox that cannot leave loopback. Playwright drives it through WebDriver BiDi."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from harness import Browser, trap
from playwright.sync_api import sync_playwright

Preferences = dict[str, str | float | bool]

#: Playwright turns off updates, telemetry and safe browsing. These turn off the rest.
NO_BACKGROUND_NETWORKING: Preferences = {
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


def only_through(proxy: str) -> Preferences:
    """Playwright's own proxy option would leave out HTTPS."""
    port = urlsplit(proxy).port or 0
    return {
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": port,
        "network.proxy.allow_bypass": False,
        "network.proxy.failover_direct": False,
        "network.dns.disabled": True,
        "media.peerconnection.enabled": False,
    }


@contextmanager
def firefox() -> Iterator[Browser]:
    program = shutil.which("firefox-esr") or shutil.which("firefox") or sys.exit("firefox is not installed")
    escaped: list[str] = []
    with trap(escaped) as proxy, sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=program,
            firefox_user_prefs=NO_BACKGROUND_NETWORKING | only_through(proxy),
            # With this, Firefox refuses to connect beyond local addresses, and obeys the settings server above.
            env={**os.environ, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
        )
        try:
            yield Browser(browser, escaped)
        finally:
            browser.close()
