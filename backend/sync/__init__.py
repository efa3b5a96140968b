"""Keeps the ledger and Label Studio in step: webhooks and exports come in, and notes go out."""
