"""What admins are told about a live study."""
