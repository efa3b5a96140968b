"""gunicorn reads this by itself. Its default, one request at a time, would let a slow model block /health."""

from backend.system_proxies import settle_proxies
from backend.web.server import OPTIONS

globals().update(OPTIONS)
settle_proxies()
