"""The steps of a running study. Each joins the method in `blind_policy` to the store and Label Studio."""
