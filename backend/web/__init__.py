"""The HTTP routes. They translate requests and leave the decisions to `backend.study`."""
