"""Carries every request to Label Studio, the SDK's too: guards writes, and words each failure."""

import ssl
import time
from typing import Any

import httpx
from markupsafe import Markup

from backend.label_studio import LabelStudioError
from backend.label_studio.sdk import ApiError, LabelStudio
from backend.write_guard import before_write
from blind_policy.errors import UserError

_WAITS = (0.25, 0.5, 1, 2, 4, 8, 15, 30)
"""Seconds, after each HTTP 429. Such a request was not carried out, so it is safe to send again."""
_DROPPED = (httpx.ReadTimeout, httpx.ReadError, httpx.RemoteProtocolError)
_BY_PROXY = {
    413: "refused a request for its size",
    502: "got no answer from Label Studio, which may be down",
    **dict.fromkeys((504, 524), "stopped waiting for Label Studio's answer"),
}


class Transport(httpx.Client):
    def __init__(self, url: str, token: str) -> None:
        if not (url and token):
            raise UserError(
                "Set LABEL_STUDIO_URL to Label Studio's address, and LABEL_STUDIO_API_KEY to a token from "
                "its Account & Settings page."
            )
        if not url.startswith(("http://", "https://")):
            raise UserError("LABEL_STUDIO_URL must start with http:// or https://.")
        if not (token.isascii() and token.isprintable()):
            raise UserError("LABEL_STUDIO_API_KEY holds characters that no token has; copy it again.")
        # On a connection that is kept alive, each reply of Label Studio's own server waits 40 ms for a
        # delayed TCP acknowledgement.
        limits = httpx.Limits(max_keepalive_connections=0)
        # Plain HTTP need not wait for certificates to load, so it gets a context that trusts none.
        trust = url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            super().__init__(base_url=url, timeout=120, limits=limits, verify=trust)
            self.url = str(self.base_url.copy_with(userinfo=b"")).rstrip("/")
            # After a 504, the SDK's retries would send an import three times.
            self.sdk = LabelStudio(base_url=self.url, api_key=token, max_retries=0, httpx_client=self)  # type: ignore[no-untyped-call]
        except httpx.InvalidURL as error:
            raise UserError(f"LABEL_STUDIO_URL is not an address: {error}.") from None
        except ApiError as error:
            raise _refusal(401, _detail(error.body)) from None

    def send(self, request: httpx.Request, *, stream: bool = False, **_: Any) -> httpx.Response:
        """A response that is streamed may have any status."""
        request.extensions["timeout"]["connect"] = 5
        waits, again = iter(_WAITS), False
        while True:
            if is_signed := not request.url.path.endswith("/token/refresh/"):
                request.headers.update(self.sdk.get_auth_headers(refresh=again))
                if request.method != "GET":
                    before_write()
            try:
                response = super().send(request, stream=stream)
            except httpx.HTTPError as error:
                cause = f"at {self.url} ({type(error).__name__})"
                if isinstance(error, _DROPPED):
                    text = f"Label Studio {cause} did not finish its answer; see its log and its proxy's."
                    raise LabelStudioError(text, cut_off=True) from None
                raise LabelStudioError(
                    f"Cannot reach Label Studio {cause}; check LABEL_STUDIO_URL."
                ) from None
            if response.status_code == 429 and (wait := next(waits, None)):
                asked = response.headers.get("retry-after", "")
                time.sleep(min(float(asked), max(_WAITS)) if asked.isdecimal() else wait)
            elif is_signed and response.status_code == 401 and not again:
                # An access token can run out between the SDK's check and Label Studio's.
                again = True
            else:
                break
            response.close()
        is_json = "json" in response.headers.get("content-type", "")
        if stream or (response.is_success and (is_json or not response.content)):
            return response
        if (status := response.status_code) in _BY_PROXY:
            text = f"The proxy in front of {self.url} {_BY_PROXY[status]} (HTTP {status})."
            raise LabelStudioError(text, status, cut_off=status != 413)
        if is_json:
            raise _refusal(response.status_code, _detail(response.json()))
        # Such a page may be a proxy's, whose 404 does not mean that a project is gone.
        raise LabelStudioError(
            f"{self.url} answered with HTTP {response.status_code}; check LABEL_STUDIO_URL and its log.",
            response.status_code if response.is_server_error else None,
        )


def _detail(body: Any) -> str:
    if isinstance(body, dict):
        body = body.get("validation_errors") or body.get("detail") or body
    if isinstance(body, dict | list):
        return " ".join(_detail(part) for part in (body.values() if isinstance(body, dict) else body))
    return Markup(str(body)).striptags()


def _refusal(status: int, detail: str) -> LabelStudioError:
    if status == 401 and "legacy token" in detail:
        message = (
            "Legacy tokens are switched off in this Label Studio; set LABEL_STUDIO_API_KEY to a personal "
            "access token from Account & Settings."
        )
    elif status == 401:
        message = (
            f"Label Studio rejected LABEL_STUDIO_API_KEY ({detail[:120].rstrip('.')}); "
            "copy a token from its Account & Settings page."
        )
    else:
        message = f"Label Studio refused the request (HTTP {status}): {detail[:800]}"
    return LabelStudioError(message, status)
