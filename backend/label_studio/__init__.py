"""Label Studio as seen from outside: its API, its payloads and its label configs."""
