"""Keeps what leads people to their notes in step with them: the notice, the tab and the config's tag."""

import logging
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from msgspec import Struct

from backend.label_studio import LabelStudioError, notice
from backend.label_studio.client import LabelStudio
from backend.label_studio.installation import Installation
from backend.label_studio.tabs import NO_TAB, Tabs, ensure_tab, remove_tabs
from backend.store import Store
from backend.store.records import Link, Names
from backend.sync.changes import take_project
from blind_policy.cells import TotalCell
from blind_policy.errors import UserError
from blind_policy.noted import last_save
from blind_policy.reveals import rewrite_due, unread
from blind_policy.study import Study

log = logging.getLogger(__name__)

_REMEMBERED = 200
_PEOPLE_NAMED = 3


class Signposts(Struct):
    """The config's tag was last fitted for a mode with or without a `notice`. `site` is its `site_path`.

    `unread` are the latest tasks whose notes wait for someone, newest first.
    """

    notice: bool = False
    site: str = ""
    unread: list[str] = []


def fit_to_mode(store: Store, studio: LabelStudio, uid: str) -> None:
    """For each check of the project. It also brings what an older release set up to today's form."""
    study, known = store.studies.get(uid), store.records.find(uid, Signposts)
    wanted = study.settings.display == "after_label"
    if known is None or known.notice != wanted:
        _fit_tag(store, studio, study, wanted)
        if known and known.notice:
            notice.remove_entry(studio, uid)
        earlier = _take_over_notes(store, study) if known is None else []
        with store.claims.hold(f"signposts:{uid}"):
            waiting = store.records.get(uid, Signposts).unread or earlier
            store.records.save(uid, Signposts(wanted, notice.site_path(studio), waiting))
    point_to_notes(store, studio, uid)


def _fit_tag(store: Store, studio: LabelStudio, study: Study, with_notice: bool) -> None:
    installation = Installation(studio, studio.project_of(study)[0])
    if with_notice:
        installation.ensure_notice()
    try:
        # A tag that people have taken out is for `doctor` to report.
        if installation.has_tag() and installation.ensure_tag(with_notice):
            take_project(store, study, studio.project_of(study)[0])
    except UserError as error:
        if isinstance(error, LabelStudioError) and error.status != 400:
            raise
        # Trying again would fail again, and with it every report and export.
        log.error("The note's tag in project %s could not be updated: %s", study.project, error)


def _take_over_notes(store: Store, study: Study) -> list[str]:
    """Has those of an older release worded anew. Gives the tasks whose notes are unread."""
    if not store.tasks.count(study.uid, TotalCell("notes")):
        return []
    noted = sorted((task for task in store.tasks.scan(study.uid) if task.shows_note), key=last_save)
    store.jobs.schedule("reveal", study.uid, (task.key for task in noted if rewrite_due(study, task)))
    return [task.key for task in reversed(noted) if unread(study, task)][:_REMEMBERED]


def point_to_notes(store: Store, studio: LabelStudio, uid: str, add: str = "", drop: str = "") -> None:
    """`add` is a task whose note has just been written, and `drop` one whose note has just come off."""
    with store.claims.hold(f"signposts:{uid}"):
        posts, link = store.records.find(uid, Signposts), store.records.find(uid, Link)
        keys = [key for key in (posts.unread if posts else []) if key != drop]
        keys = [add, *keys][:_REMEMBERED] if add and add not in keys else keys
        study, _, tasks = store.tasks.read(uid, keys)
        if link is None or not study.connected:
            return
        if add or (link.tab and not store.tasks.count(uid, TotalCell("notes"))):
            fit_tab(store, studio, study, link)
        if posts is None:
            return
        labels = {key: found for key in keys if key in tasks and (found := unread(study, tasks[key]))}
        if [*labels] != posts.unread:
            store.records.save(uid, Signposts(posts.notice, posts.site, [*labels]))
        if not posts.notice:
            return
        by_person: defaultdict[int | None, list[int]] = defaultdict(list)
        for key, label in ((key, label) for key, found in labels.items() for label in found):
            by_person[label.annotator].append(tasks[key].id)
        name = namer(store, studio, uid)
        lines = [notice.Line(name(who), own[0], len(own) - 1) for who, own in by_person.items()]
        html = notice.notice_html(uid, posts.site, study.project, link.tab or NO_TAB, lines[:_PEOPLE_NAMED])
        notice.post_notice(studio, uid, html)


def fit_tab(store: Store, studio: LabelStudio, study: Study, link: Link) -> list[str]:
    """The caller holds the claim on the signposts. Gives what changed."""
    known = Tabs(link.tab or NO_TAB, link.default_tab)
    if study.periods and store.tasks.count(study.uid, TotalCell("notes")):
        tabs = ensure_tab(studio, study.project, known)
        changes = ['Added the "Disagreements" tab.'] * (tabs != known)
    else:
        # People may be labelling from the Default tab, so it stays until `disconnect`.
        tabs = Tabs(NO_TAB, known.default)
        removed = remove_tabs(studio, study.project, Tabs(known.ours)) if tabs != known else []
        changes = [f'Removed the "{title}" tab until a task has a note.' for title in removed]
    if tabs != (link.tab, link.default_tab):
        link.tab, link.default_tab = tabs
        store.records.save(study.uid, link)
    return changes


def namer(store: Store, studio: LabelStudio, uid: str) -> Callable[[int | None], str]:
    """A person's first label can come before any check of the project has learnt their name."""
    known = store.records.get(uid, Names).by_id

    @cache
    def learnt() -> dict[str, str]:
        store.records.save(uid, names := Names(known | studio.names()))
        return names.by_id

    def name(person: int | None) -> str:
        if person is None:
            return "a deleted account"
        return known.get(str(person)) or learnt().get(str(person)) or f"annotator {person}"

    return name
