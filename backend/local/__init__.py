"""Programs that we run on this machine: Redis for `serve`, and everything for `demo`."""
