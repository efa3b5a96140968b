"""Words how the handoff stands, and what the admin should do about it."""

from collections.abc import Callable, Collection

from blind_policy.certification.audit import Audit
from blind_policy.certification.stages import Stage, certificate_of
from blind_policy.certification.standing import Standing
from blind_policy.certification.status import Handoff
from blind_policy.errors import UserError
from blind_policy.estimates import Share, wilson
from blind_policy.ledger import task_id
from blind_policy.study import Evidence, Round, Study

_OUTSIDE_QUEUE = 0.1


def before_any_round(study: Study, ready: bool) -> Handoff:
    advice = (
        f"Blind agreement looks good enough to try a handoff: run `blind-policy certify {study.project}`."
    )
    return Handoff(advice=[advice] if ready else [])


def of_round(standing: Standing, wave: Collection[str]) -> Handoff:
    study, round_ = standing.study, standing.round
    command = f"`blind-policy certify {study.project}`"
    if round_.state == "opening":
        advice = f"The round is being opened. If that was interrupted, run {command}."
        return Handoff("collecting", advice=[advice], round=round_.number)
    if round_.state in ("stale", "abandoned"):
        advice = (
            f"The model, prompt, label config or the bar changed after round {round_.number} opened, which "
            f"voids it. Run {command} for a new one."
        )
        return Handoff("stale", advice=[advice], round=round_.number, threshold=round_.threshold)
    if round_.handed:
        handoff = _after_handoff(study, round_, standing.audit())
    else:
        handoff = during_round(study, round_, standing.stage, standing.spoilt())
    if head := standing.being_labelled():
        handoff.queue = [task_id(key) for key in (*head.fresh, *head.skipped) if key in wave]
    return handoff


def require_certificate(study: Study, handoff: Handoff) -> None:
    if handoff.status in ("certified", "handed_off"):
        return
    if handoff.status == "not_started":
        why = f"run `blind-policy certify {study.project}`, and label its Blind queue."
    elif handoff.status == "collecting" and handoff.threshold:
        expected = handoff.labels_expected
        more = f"about {expected:,} more are expected" if expected else "more are needed"
        why = (
            f"round {handoff.round} has {handoff.labels:,} blind labels and a lower bound of "
            f"{handoff.low:.0%}, against {handoff.threshold:.0%}; {more} from the Blind queue."
        )
    else:
        why = handoff.advice[0][0].lower() + handoff.advice[0][1:]
    raise UserError(f"Project {study.project} has no current certificate: {why}")


def during_round(study: Study, round_: Round, stage: Callable[[int], Stage], spoilt: int) -> Handoff:
    """`spoilt` slots of the current order were exposed, skipped or left without an answer."""
    current = stage(min(len(round_.passed), len(round_.cuts) - 1))
    certificate = certificate_of(round_, stage)
    handoff = _describing(round_, certificate or current.evidence())
    handoff.agree, handoff.labels = current.labelled
    handoff.collecting = round_.state == "collecting"
    handoff.status = "certified" if certificate else "collecting" if handoff.collecting else "failed"
    if certificate:
        wider = ", or keep labelling the queue to widen it" if handoff.collecting else ""
        handoff.advice.append(
            f"{certificate.covered:,} tasks are certified: run `blind-policy handoff {study.project}`{wider}."
        )
    elif not handoff.collecting:
        handoff.advice.append(_why_it_failed(study, current))
    if handoff.collecting:
        handoff.labels_expected = current.labels_expected(spoilt)
        handoff.advice += _hindrances(current, handoff, spoilt)
    return handoff


def _why_it_failed(study: Study, last: Stage) -> str:
    agree, n = last.labelled
    if last.exhausted and agree >= last.round.threshold * n:
        return (
            f"The round ended without a certificate: {agree:,} of {n:,} labels agree, but its queue ran out "
            "of tasks first."
        )
    return (
        "The round ended without a certificate. Improve the model or its instructions, or try its "
        f"confident part with `blind-policy certify {study.project} --partial`."
    )


def _hindrances(current: Stage, handoff: Handoff, spoilt: int) -> list[str]:
    found, threshold = [], current.round.threshold
    agree, n = current.labelled
    below = n >= 10 and wilson(Share(agree / n, n), 1.28).high < threshold
    if below or (n >= 30 and handoff.labels_expected is None):
        found.append(
            f"The model is unlikely to pass: {agree:,} of {n:,} agree, against a threshold of "
            f"{threshold:.0%}."
        )
    if (lost := current.count_in("lost")) > _OUTSIDE_QUEUE * current.sizes[0]:
        found.append(
            f"{lost:,} of the round's tasks were labelled outside the queue or lost, which costs it power. "
            "Steer people to the queue's link."
        )
    if spoilt:
        found.append(
            f"{spoilt:,} drawn tasks were skipped, exposed or not answered by the model, and count as "
            "disagreements. Someone else can still label the skipped ones."
        )
    return found


def _after_handoff(study: Study, round_: Round, audit: Audit) -> Handoff:
    assert round_.handed is not None
    handoff = _describing(round_, round_.handed)
    handoff.labels, handoff.agree = round_.handed.n, round_.handed.n - round_.handed.misses
    handoff.audit = audit
    command = f"blind-policy handoff {study.project}"
    fallen = f"The audit found agreement under {round_.threshold:.0%}: {audit.agree:,} of {audit.n:,}."
    if round_.state == "undone":
        handoff.advice = [
            "The handoff was undone. Its tasks stay exposed, so no later round can include them."
        ]
        if round_.revoked:
            handoff.status = "revoked"
            handoff.advice.insert(0, f"{fallen} That revoked the certificate of round {round_.number}.")
        return handoff
    if round_.state == "handing_off":
        handoff.status = "certified"
        handoff.advice = [
            f"The handoff has not finished. If it is no longer running, `{command}` resumes it."
        ]
    elif round_.state == "revoked":
        handoff.status = "revoked"
        handoff.advice = [
            f"{fallen} The machine labels are marked as revoked in exports, and "
            f"`{_undo_command(study, round_)}` removes them."
        ]
    else:
        handoff.status = "handed_off"
        reach = "That is too few to catch a fall in agreement."
        if audit.detectable:
            reach = f"That is enough to catch a fall to {audit.detectable:.0%} four times in five."
        handoff.advice = [
            f"The audit has {audit.n:,} of its {audit.size:,} blind labels, and {audit.agree:,} agree. "
            + reach
        ]
    return handoff


def earlier_handoffs(study: Study, machine_labels: int) -> list[str]:
    """What stays on record, however the last round stands."""
    found = []
    for round_ in (round_ for round_ in study.rounds[:-1] if round_.revoked):
        stay = f"Its machine labels are still there, and `{_undo_command(study, round_)}` removes them."
        since = "Its handoff was undone." if round_.state == "undone" else stay
        found.append(f"The audit revoked the certificate of round {round_.number}. {since}")
    if machine_labels and not any(round_.handed for round_ in study.rounds):
        found.append(
            f"{machine_labels:,} labels are from a handoff that this study has no record of, as after a "
            f"restore, so no certificate covers them. `blind-policy handoff {study.project} --undo` removes "
            "them."
        )
    return found


def _undo_command(study: Study, round_: Round) -> str:
    choice = f" --round {round_.number}" if len(study.rounds) > 1 else ""
    return f"blind-policy handoff {study.project} --undo{choice}"


def _describing(round_: Round, evidence: Evidence) -> Handoff:
    return Handoff(
        round=round_.number,
        threshold=round_.threshold,
        low=evidence.low,
        population=evidence.population,
        covered=evidence.covered,
        cut=round_.cuts[evidence.cut],
    )
