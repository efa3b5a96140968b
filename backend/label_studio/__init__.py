"""Label Studio as seen from outside: its API, its payloads and its label configs."""

from blind_policy.errors import UserError

TITLE = "blind-policy"
"""Of our ML backend in Label Studio, and the model version of our markers."""
UNCERTAINTY = "Uncertainty sampling"


class LabelStudioError(UserError):
    """A request that was `cut_off` ended without Label Studio's answer, and may still be carried out."""

    def __init__(self, message: str, status: int | None = None, cut_off: bool = False) -> None:
        super().__init__(message)
        self.status, self.cut_off = status, cut_off
