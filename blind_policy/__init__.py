"""The method of a blind study. Nothing here touches Redis, HTTP, files or the clock."""
