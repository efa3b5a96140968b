"""The method of a blind study. Nothing here touches Redis, HTTP, files or the clock."""

lazy from blind_policy.certification.whole.evidence import certify

__all__ = ["certify"]
