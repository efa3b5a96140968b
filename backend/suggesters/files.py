"""Fetches the files that a task's data names. Anyone who can import a task chooses these addresses."""

import ipaddress
import socket
import time
from typing import NamedTuple

lazy import httpx

from backend.label_studio.client import LabelStudio, NotAFile
from backend.suggesters import NoAnswer

MAX_BYTES = 20 * 1024 * 1024
_SECONDS = 60
_REDIRECTS = 4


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
            for _ in range(_REDIRECTS):
                response = self._open(task, httpx.URL(address))
                try:
                    if not response.has_redirect_location:
                        return _read(response)
                finally:
                    response.close()
                address = str(httpx.URL(address).join(response.headers["location"]))
        except httpx.HTTPError, httpx.InvalidURL, OSError, ValueError:
            pass
        raise NoAnswer("file_unavailable")

    def _open(self, task: int, url: httpx.URL) -> httpx.Response:
        try:
            if response := self._studio.open_file(task, url):
                return response
        except NotAFile:
            _refuse()
        # Connecting to the very address that was checked leaves a name no time to change its mind.
        host = url.raw_host.decode()
        checked = url.copy_with(host=public_address(host) if url.scheme in ("http", "https") else _refuse())
        request = self._public.build_request(
            "GET",
            checked,
            headers={"Host": url.netloc.decode(), "Accept-Encoding": "identity"},
            extensions={"sni_hostname": host},
        )
        return self._public.send(request, stream=True)


def public_address(host: str) -> str:
    found = [
        ipaddress.ip_address(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    ]
    return str(min(found, key=lambda address: address.version)) if all(map(is_public, found)) else _refuse()


def is_public(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address) and (
        address.ipv4_mapped or address.sixtofour or address.is_site_local
    ):
        return False
    # Reserved space holds the prefixes that translate to IPv4, private or not.
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _refuse() -> str:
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
