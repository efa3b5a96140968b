"""gunicorn reads this by itself. Its default, one request at a time, would let a slow model block /health."""

from backend.web.server import OPTIONS

globals().update(OPTIONS)
