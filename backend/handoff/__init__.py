"""Loads a round, lets `blind_policy.certification` decide, saves it, and writes the machine labels."""
