"""Keeps the ledger and Label Studio in step: webhooks and listings come in, and notes go out."""
