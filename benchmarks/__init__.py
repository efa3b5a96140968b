"""Side-by-side measurements. Run them with `make benchmark`."""
