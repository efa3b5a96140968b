"""Holds the product's pins, classes and report against the test's own record."""

import time
from collections import Counter, defaultdict

from blind_policy.classification import classify
from blind_policy.exposure import was_tuned_on
from tests.support import eventually
from tests.support.team.corpus import edition_of
from tests.support.team.site import PATIENCE

TWINS_APART = "twins are in different arms"
PAID_TWICE = "a text was paid for twice"
EXPOSED_BLIND = "an exposed label counts as blind"
CLEAN_NOT_BLIND = "a clean label does not count as blind"
UNSEEN_SHOWN = "a label counts as shown though no answer was out"
SKIP_COMPARED = "a skip counts as a label"
WRONG_VERSION = "a label is compared with another version's answer"
NOT_ONCE = "a label is not counted exactly once"
CLASS_CHANGED = "a label's class changed"
FIGURES_DIFFER = "the report differs from the record"

_ARMS = ("blind", "shown")
_ANSWER_SECONDS = 30


def audit(site, record):
    """To follow a check against Label Studio, while nobody is labelling."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    records, outcomes, report = eventually(lambda: _at_rest(site, record, deadline), PATIENCE)
    _check_twins(record, records)
    for key in outcomes.keys() - record.labels.keys():
        record.fault(NOT_ONCE, "", f"nobody gave label {key[0]}")
    counted = []
    for given in record.labels.values():
        found = outcomes[given.key]
        if len(found) == 1:
            _check_class(record, given, found[0])
            counted.append((given, found[0]))
        elif not (given.skipped and (given.gone or given.moved)) and (found or not given.may_vanish):
            record.fault(NOT_ONCE, given.text, f"label {given.key[0]}: {[*map(_name, found)]}")
    _check_report(record, counted, report, site.stack.store.studies.get(site.project.uid), records)


def _name(outcome):
    return outcome.reason or outcome.kind


def _classes(site):
    study, records = site.stack.store.studies.get(site.project.uid), site.records()
    outcomes = defaultdict(list)
    for _, task in sorted(records.items()):
        for label, outcome in zip(task.labels, classify(study, task), strict=True):
            if outcome.reason != "moved":
                outcomes[label.id, label.created_at].append(outcome)
    return records, outcomes


def _at_rest(site, record, deadline):
    """The classes and the report of one moment, at which the model owes no answer that it can give."""
    if site.stack.store.events.waiting():
        return None
    records, outcomes = _classes(site)
    owed = any(
        outcome.reason == "no_model_answer"
        for given in record.labels.values()
        if not (given.gone or given.moved)
        for outcome in outcomes.get(given.key, ())
    )
    if owed and time.monotonic() < deadline:
        return None
    report = site.admin("GET", "report").json()
    later, classes = _classes(site)
    unchanged = all(later[key].answers.keys() == task.answers.keys() for key, task in records.items())
    return (records, outcomes, report) if classes == outcomes and unchanged else None


def _check_twins(record, records):
    arms = defaultdict(set)
    for key in record.texts.keys() & records.keys():
        # A task that came and went in what a restore lost was never seen, and has no arm.
        if records[key].stated_at:
            arms[record.texts[key]].add(records[key].blind_from is not None)
    for text in sorted(arms.keys() - record.repinned):
        if len(arms[text]) > 1:
            record.fault(TWINS_APART, text)
    for (text, _), times in list(record.corpus.paid.items()):
        if times > 1:
            record.fault(PAID_TWICE, text)


def _check_class(record, given, outcome):
    def fault(name, more=""):
        record.fault(name, given.text, f"label {given.key[0]} is {_name(outcome)}{more}")

    kind = outcome.kind
    if kind == "blind" and given.exposed:
        fault(EXPOSED_BLIND)
    if kind != "blind" and given.clean:
        fault(CLEAN_NOT_BLIND)
    if kind == "shown" and not given.exposed and not record.reached[given.text]:
        fault(UNSEEN_SHOWN)
    disclosed = given.text in record.disclosable
    if kind in _ARMS and (given.choice is None or (given.taken_back and not disclosed)):
        fault(SKIP_COMPARED)
    if kind == "shown" and given.suggested not in (None, outcome.version):
        fault(WRONG_VERSION, f" under {outcome.version}, and saw {given.suggested}")

    if outcome.reason == "no_model_answer" and (given.counted is None or given.may_fall):
        # The answer can still arrive, with a twin.
        given.counted = None
        return
    # A blind label belongs to no version.
    now = (kind, outcome.version * (kind == "shown")) if kind in _ARMS else ("excluded", "")
    if given.counted not in (None, now) and not (given.may_fall and kind not in _ARMS):
        fault(CLASS_CHANGED, f", and was {' '.join(given.counted).strip()}")
    given.counted, given.may_fall = now, False
    record.kinds.add(kind)


def _versions_scored(study, records):
    """By label: the versions that have answered its task and ask what its person was asked."""

    def question(name):
        form = study.versions[name].form
        return [item.template for item in form.inputs], [x.text for x in form.controls[0].options]

    return {
        (label.id, label.created_at): {
            name
            for name in task.answers
            if question(name) == question(then) and not was_tuned_on(study, task, name)
        }
        for task in records.values()
        for label in task.labels
        if not label.moved_from and (then := study.periods[label.period].version)
    }


def _check_report(record, counted, report, study, records):
    scored = _versions_scored(study, records)
    editions = {name: edition_of(version.prompt) for name, version in study.versions.items()}
    for name in editions.keys() & record.editions.keys():
        if editions[name] != record.editions[name]:
            record.fault(WRONG_VERSION, "", f"{name} served another edition's answer")
    ours, theirs, excluded = Counter(), Counter(), 0
    for given, outcome in counted:
        if outcome.kind in _ARMS:
            others = scored[given.key] if outcome.kind == "blind" else ()
            for version in {outcome.version, *others}:
                answer = record.corpus.answer(given.text, editions[version])
                ours[version, outcome.kind, "n"] += 1
                ours[version, outcome.kind, "agree"] += given.choice == answer
        elif outcome.kind == "excluded":
            excluded += not (given.skipped and (given.gone or given.moved))
    for version in report["versions"]:
        for arm in _ARMS:
            theirs.update({(version["model_version"], arm, n): version[arm][n] for n in ("n", "agree")})
    if ours != theirs:
        record.fault(FIGURES_DIFFER, "", f"it lacks {dict(ours - theirs)} and adds {dict(theirs - ours)}")
    # Only a plain skip that was deleted is sure to count nowhere.
    unsure = sum(
        given.skipped and (given.moved or (given.gone and (given.taken_back or not given.heard)))
        for given in record.labels.values()
    )
    if not excluded <= sum(report["excluded"].values()) <= excluded + unsure:
        record.fault(FIGURES_DIFFER, "", f"it excludes {report['excluded']}, and not {excluded} labels")
