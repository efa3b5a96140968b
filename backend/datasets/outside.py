"""The study that stands in for one that we did not run."""

from collections.abc import Mapping

from blind_policy.form import Form
from blind_policy.study import ModelVersion, Period, Source, Study


def outside_study(forms: Mapping[str, Form]) -> Study:
    """It has a period for no version, then one for each.

    No period shows suggestions, so a label counts as shown only if the file has a trace of one.
    """
    versions = {name: ModelVersion(Source("file", name), "", form) for name, form in forms.items()}
    periods = tuple(Period(0, "after_label", 0, 0, name, connected=True) for name in ("", *versions))
    return Study("", "", "", "", "", 1, versions=versions, periods=periods)
