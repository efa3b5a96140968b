"""Label Studio as seen from outside: its API, its payloads and its label configs."""

from blind_policy.errors import UserError

TITLE = "blind-policy"
"""Of our ML backend in Label Studio, and the model version of our markers."""
UNCERTAINTY = "Uncertainty sampling"


class LabelStudioError(UserError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
