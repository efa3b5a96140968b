"""Fetches the files that a task's data names. Anyone who can import a task chooses these addresses."""

import ipaddress
import socket
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple, NoReturn

lazy import httpx

from backend.label_studio.client import LabelStudio, NotAFile
from backend.suggesters import NoAnswer

MAX_BYTES = 20 * 1024 * 1024
_SECONDS = 60
_REDIRECTS = 4

type Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class File(NamedTuple):
    content: bytes
    media_type: str


class Files:
    def __init__(self, studio: LabelStudio) -> None:
        self._studio = studio
        # A connection is kept by IP address, and must not be reused for a host that TLS did not check.
        self._public = httpx.Client(
            timeout=20, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0)
        )

    def fetch(self, task: int, address: str) -> File:
        try:
            url, vouched = httpx.URL(address), False
            for _ in range(_REDIRECTS):
                own = None if vouched else self._from_label_studio(task, url)
                with closing(own or self._from_outside(url, vouched)) as response:
                    if not response.has_redirect_location:
                        return _read(response)
                url = (own.url if own else url).join(response.headers["location"])
                # Label Studio sends us on only to a project's storage, which is often on a private network.
                vouched = own is not None and url.netloc != own.url.netloc
        except httpx.HTTPError, httpx.InvalidURL, OSError, ValueError:
            pass
        raise NoAnswer("file_unavailable")

    def _from_label_studio(self, task: int, url: httpx.URL) -> httpx.Response | None:
        try:
            return self._studio.open_file(task, url)
        except NotAFile:
            _refuse()

    def _from_outside(self, url: httpx.URL, vouched: bool) -> httpx.Response:
        if url.scheme not in ("http", "https"):
            _refuse()
        # Connecting to the very address that was checked leaves a name no time to change its mind.
        host = url.raw_host.decode()
        request = self._public.build_request(
            "GET",
            url.copy_with(host=checked_address(host, may_hold_storage if vouched else is_public)),
            headers={"Host": url.netloc.decode(), "Accept-Encoding": "identity"},
            extensions={"sni_hostname": host},
        )
        return self._public.send(request, stream=True)


def checked_address(host: str, allowed: Callable[[Address], bool]) -> str:
    found = [
        ipaddress.ip_address(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    ]
    return str(min(found, key=lambda address: address.version)) if all(map(allowed, found)) else _refuse()


def may_hold_storage(address: Address) -> bool:
    """Clouds keep a machine's credentials at a link-local address."""
    return not address.is_link_local


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address) and (
        address.ipv4_mapped or address.sixtofour or address.is_site_local
    ):
        return False
    # Reserved space holds the prefixes that translate to IPv4, private or not.
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _refuse() -> NoReturn:
    raise NoAnswer("file_refused", paid=True)


def _read(response: httpx.Response) -> File:
    content, deadline = bytearray(), time.monotonic() + _SECONDS
    for part in response.raise_for_status().iter_bytes():
        content += part
        if len(content) > MAX_BYTES:
            raise NoAnswer("task_too_long", paid=True)
        if time.monotonic() > deadline:
            raise NoAnswer("file_unavailable")
    return File(bytes(content), response.headers.get("content-type", "").partition(";")[0].strip().lower())
