"""Sets a Label Studio project up, changes its settings, and checks its health."""
