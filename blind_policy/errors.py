"""The one kind of error that users are meant to read."""


class UserError(Exception):
    """Its text is a plain sentence that names the cause and, where there is one, the fix."""
