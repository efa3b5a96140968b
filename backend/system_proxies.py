"""Keeps forked workers from asking macOS for its proxy settings, which can crash them."""

import os
import urllib.request


def settle_proxies() -> None:
    """Call it before a fork. No HTTP library asks the system once the environment names a proxy setting."""
    if not urllib.request.getproxies_environment():
        os.environ.update({f"{scheme}_proxy": url for scheme, url in urllib.request.getproxies().items()})
        os.environ["no_proxy"] = "localhost,127.0.0.1,::1"
