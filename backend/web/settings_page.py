"""The dashboard's page for a study's settings, and the history of what has changed."""

from collections.abc import Mapping
from typing import NamedTuple

from flask import request
from werkzeug.wrappers import Response

from backend.formats.document import Section, table
from backend.formats.figures import minute
from backend.formats.terms import CHOICES, Named, on_screen, setting
from backend.reporting.notifications import signing_secret
from backend.store.records import History
from backend.web.context import services, uid_of
from backend.web.pages import asking, go_to, is_confirmed, show
from blind_policy.errors import UserError
from blind_policy.report.change import version_changes
from blind_policy.settings import GROUPS, MODES, Settings, as_typed, check, choices_of
from blind_policy.study import Study


class _Field(NamedTuple):
    """`was` is the value from which the admin began to edit."""

    key: str
    named: Named
    value: str
    was: str
    choices: tuple[str, ...]
    error: str


def settings(project: int) -> Response:
    study, form = services().store.studies.get(uid_of(project)), request.form
    if request.method != "POST":
        return _form(study)
    current = _typed(study.settings)
    # Only what was edited on the page is sent on, so a change made elsewhere meanwhile stays.
    edited = (key for key in current if key in form and form[key] != form.get(f"was.{key}"))
    values = {key: form[key].replace("\r\n", "\n").strip() for key in edited}
    if errors := {key: error for key, value in values.items() if (error := _fault(key, value))}:
        return _form(study, values, errors)
    try:
        new = _typed(study.settings.changed(values))
        if is_confirmed():
            services().change_settings(study.uid, values)
    except UserError as error:
        return _form(study, values, {"": str(error)})
    if is_confirmed() or not values:
        return go_to("dashboard.project", project=project)
    lines = [
        f"“{setting(key).name}” changes from {_said(key, current[key])} to {_said(key, new[key])}. "
        + (MODES[new[key]] if key == "display" else setting(key).help)
        for key in values
    ]
    return asking("Review changes", lines, request.path, "Apply", values)


def _typed(values: Settings) -> dict[str, str]:
    return {key: as_typed(value) for key, value in values.shown().items()}


def _fault(key: str, value: str) -> str:
    try:
        check({key: value})
    except UserError as error:
        return f"“{setting(key).name}”{str(error).removeprefix(key)}"
    return ""


def _said(key: str, value: str) -> str:
    return f"“{CHOICES.get(value, value)}”" if choices_of(key) else value or "empty"


def _form(
    study: Study, typed: Mapping[str, str] = frozendict(), errors: Mapping[str, str] = frozendict()
) -> Response:
    current = _typed(study.settings)
    groups = {
        group: [
            _Field(k, setting(k), typed.get(k, current[k]), current[k], choices_of(k), errors.get(k, ""))
            for k in keys
        ]
        for group, keys in GROUPS.items()
    }
    return show(
        "settings.html",
        400 if errors else 200,
        study=study,
        groups=groups,
        errors={key: on_screen(error) for key, error in errors.items()},
        secret=study.settings.notify_url and signing_secret(study),
        history=_history(study),
    )


def _history(study: Study) -> Section:
    changes = [
        (at, setting(key).name, _said(key, old), _said(key, new))
        for at, key, old, new in services().store.records.get(study.uid, History).changes
    ]
    changes += [
        (at, f"Model version, because {' and '.join(why)} changed", old, new)
        for at, old, new, why in version_changes(study)
    ]
    latest = sorted(changes, key=lambda change: change[0])[::-1]
    rows = table(["Time (UTC)", "What changed", "From", "To"], *([minute(at), *rest] for at, *rest in latest))
    return Section("History", [rows if latest else "Nothing has been changed."])
