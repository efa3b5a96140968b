"""Reads a Label Studio export that has none of our provenance."""
