"""The report, written for people and for programs."""
