"""Takes answers that were made elsewhere: from a table, from Label Studio's JSON, or from the project."""
