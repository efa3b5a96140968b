"""Tells an edit in Label Studio from an old copy of its extra params or label config that arrives late.

Label Studio sends both with its calls, as they were when the request began. After each call it saves the
backend's whole row, so old extra params can also return to its database and be sent from then on.

A copy is one text of the extra params. Each that we write carries a revision of its own, so going back to
earlier settings never repeats an earlier copy.
"""

from hashlib import sha256

from msgspec.structs import replace

from blind_policy.settings import EXTRA_PARAMS, REVISION, Copy
from blind_policy.study import Study

_KEPT = 50


def current_copy(study: Study) -> Copy:
    """What Label Studio should hold. It has no revision in a study that has never been given one."""
    return study.copies[-1] if study.copies else study.settings.extra_params()


def revision_of(copy: Copy) -> str:
    return str(copy.get(REVISION, ""))


def revised(before: Study, after: Study, revision: str, *received: Copy) -> Study:
    """`after`, with its settings under a new revision that supersedes every copy so far."""
    earlier = before.copies or ((current_copy(before),) if before.periods else ())
    latest = (*received, {**after.settings.extra_params(), REVISION: revision})
    copies = (*(copy for copy in earlier if copy not in latest), *latest)
    return replace(after, copies=copies[-_KEPT:])


def received(study: Study, copy: Copy, revision: str, saved_over: str = "") -> Study:
    """The study once `copy` has arrived. `revision` is an unused one, in case it is needed.

    A copy that was seen before is late, unless someone is known to have saved it over the current revision.
    """
    current = current_copy(study)
    if not copy or (copy in study.copies and (copy == current or saved_over != revision_of(current))):
        return study
    if not study.periods:
        # Until it is first connected, all that Label Studio can hold is left from an earlier study.
        return revised(study, study, revision, copy)
    given = revision_of(copy)
    base = next((old for old in reversed(study.copies) if given and revision_of(old) == given), {})
    # What a person left as it stood in their form may have been changed elsewhere since.
    edited = {name: copy[name] for name in EXTRA_PARAMS if name in copy and copy[name] != base.get(name)}
    after = replace(study, settings=study.settings.changed(edited))
    if given and not base and len(edited) == len(EXTRA_PARAMS):
        # One of ours that this study does not know yet, as after a restore.
        return revised(study, after, given)
    return revised(study, after, revision, copy)


def forgetting(study: Study) -> Study:
    """For when no old copy can be on its way any more, so that typing the same again counts as an edit.

    The last copy of each revision stays, since a form that is still open may have been filled from it.
    """
    last = {revision_of(copy): copy for copy in study.copies if revision_of(copy)}
    return replace(study, copies=tuple(copy for copy in study.copies if copy in last.values()))


def is_former_config(study: Study, label_config: str) -> bool:
    """Such a config is late or has been gone back to, and only Label Studio's project can say which."""
    differs = study.connected and label_config != study.label_config
    return differs and _digest(label_config) in study.former_configs


def after_config(before: Study, after: Study) -> Study:
    former = _digest(before.label_config)
    others = (digest for digest in before.former_configs if digest != former)
    return replace(after, former_configs=(*others, former)[-_KEPT:])


def _digest(label_config: str) -> str:
    return sha256(label_config.encode()).hexdigest()[:16]
