"""Studies as files: reading exports and tables, and writing our own export. Reading needs no Redis."""
