"""Words how the handoff stands, and what the admin should do about it."""

from collections.abc import Callable

from blind_policy.certification.audit import Audit
from blind_policy.certification.members import SMALLEST_POPULATION
from blind_policy.certification.partial.betting import errors_allowed
from blind_policy.certification.routes import Prospect, round_to_advise
from blind_policy.certification.standing import Standing, claimed_agreement
from blind_policy.certification.status import Handoff
from blind_policy.certification.whole.recall import Danger
from blind_policy.certification.whole.stages import Stage, certificate_of
from blind_policy.errors import UserError
from blind_policy.estimates import Share, wilson
from blind_policy.study import Evidence, Round, Study

_NOTABLE = 0.1


def next_round(study: Study, prospect: Prospect) -> list[str]:
    """Before any round, and after a handoff for the tasks that were imported since."""
    command = f"run `blind-policy certify {study.project}`"
    if prospect.population < SMALLEST_POPULATION:
        return []
    if best := round_to_advise(study, prospect):
        return [
            f"A {best.name.replace('_', ' ')} should finish the dataset with about {best.labels:,} more "
            f"labels, in place of {prospect.unlabelled * study.overlap:,}: {command}."
        ]
    if study.rounds:
        return [f"{prospect.population:,} tasks have been in no round: {command} to give them their own."]
    return []


def of_round(standing: Standing, model_problem: str) -> Handoff:
    """`model_problem` says why answers are missing, if any are."""
    study, round_ = standing.study, standing.round
    command = f"`blind-policy certify {study.project}`"
    if round_.state == "opening":
        advice = f"The round is being opened. If that was interrupted, run {command}."
        handoff = Handoff("collecting", advice=[advice])
    elif round_.state in ("stale", "abandoned"):
        advice = (
            f"The model, prompt, label config or the bar changed after round {round_.number} opened, which "
            f"voids it. Run {command} for a new one."
        )
        handoff = Handoff("stale", advice=[advice], threshold=round_.threshold)
    elif round_.handed:
        handoff = _after_handoff(study, round_, standing.audit())
    elif round_.partial:
        handoff = _during_partial(standing)
    else:
        handoff = during_round(study, round_, standing.stage, *standing.holes(), standing.danger())
    if handoff.collecting and (waiting := sum(slot.awaits_answer for slot in standing.head(0).slots)):
        cause = f", because {model_problem}" if model_problem else ""
        handoff.advice.insert(
            0, f"{waiting:,} labels are waiting for the model's answer{cause}. None is lost."
        )
    handoff.round, handoff.state, handoff.estimated = round_.number, round_.state, round_.outlook
    handoff.errors_allowed = errors_allowed(round_, standing.count()) if round_.partial else None
    return handoff


def reason_of(handoff: Handoff) -> str:
    """The status in one sentence, which names no command or button."""
    name, agree = f"Round {handoff.round}", f"{handoff.agree:,} of {handoff.labels:,}"
    if handoff.round is None:
        return "No round has been opened."
    by_state = {
        "opening": f"{name} is being opened.",
        "handing_off": f"The handoff of round {handoff.round} has not finished.",
        "undone": f"The handoff of round {handoff.round} was undone.",
    }
    if handoff.state in by_state:
        return by_state[handoff.state]
    expected = f", and expects about {handoff.labels_expected:,} more" if handoff.labels_expected else ""
    return {
        "collecting": f"{name} has {handoff.labels:,} blind labels{expected}.",
        "certified": f"{name} has certified {handoff.covered:,} tasks for the model.",
        "failed": f"{name} ended without a certificate, with {agree} labels agreeing.",
        "stale": f"{name} is void, because the model, the prompt, the label config or the bar changed.",
        "handed_off": f"{name} has been handed off.",
        "revoked": f"The audit revoked the certificate of round {handoff.round}.",
    }[handoff.status]


def require_certificate(study: Study, handoff: Handoff) -> None:
    if handoff.status in ("certified", "handed_off"):
        return
    if handoff.status == "not_started":
        why = f"run `blind-policy certify {study.project}`, and have people label as usual."
    elif handoff.collecting:
        expected = handoff.labels_expected
        more = f"about {expected:,} more are expected" if expected else "more are needed"
        bound = (
            f" and a lower bound of {handoff.low:.0%}, against {handoff.threshold:.0%}" if handoff.low else ""
        )
        why = " ".join(
            [f"round {handoff.round} has {handoff.labels:,} blind labels{bound}; {more}.", *handoff.advice]
        )
    else:
        why = handoff.advice[0][0].lower() + handoff.advice[0][1:]
    raise UserError(f"Project {study.project} has no current certificate: {why}")


def _certified(study: Study, covered: int) -> str:
    return f"{covered:,} tasks are certified: run `blind-policy handoff {study.project}`."


def _during_partial(standing: Standing) -> Handoff:
    round_, outlook, certificate = standing.round, standing.round.outlook, standing.certificate()
    handoff = _describing(round_, certificate) if certificate else Handoff(population=standing.count())
    handoff.agree, handoff.labels = standing.count("agree"), standing.count("agree", "disagree")
    handoff.collecting, handoff.threshold = round_.state == "collecting", round_.threshold
    if certificate:
        handoff.status, handoff.advice = "certified", [_certified(standing.study, certificate.covered)]
    elif handoff.collecting:
        handoff.status, head = "collecting", standing.head(0)
        if outlook:
            handoff.covered = outlook.handed
            handoff.labels_expected = max(outlook.labels - standing.labelled_since_review(), len(head.fresh))
        queued = sum(slot.agrees is not None for slot in head.slots)
        handoff.outside = max(standing.labelled_since_review() - queued, 0)
        if skipped := sum(slot.open and slot.met for slot in head.slots):
            handoff.advice = [
                f"{skipped:,} tasks were skipped, and wait for someone else. The round goes on."
            ]
    else:
        handoff.status = "failed"
        handoff.advice = ["The round ended without a certificate: too few tasks are left to hand over."]
    return handoff


def during_round(
    study: Study,
    round_: Round,
    stage: Callable[[int], Stage],
    spoilt: int,
    gaps: int = 0,
    danger: Danger | None = None,
) -> Handoff:
    """Of a whole round. `spoilt` slots of its order were exposed, skipped or left without an answer."""
    certificate = certificate_of(round_, stage)
    current = stage(certificate.cut if certificate else 0)
    handoff = _describing(round_, certificate or current.evidence())
    handoff.agree, handoff.labels = current.labelled
    handoff.collecting = round_.state == "collecting"
    if certificate:
        handoff.status, handoff.advice = "certified", [_certified(study, certificate.covered)]
    elif handoff.collecting:
        handoff.status, handoff.labels_expected = "collecting", current.labels_expected(spoilt, gaps)
        handoff.outside = current.count_in("agree", "disagree") - handoff.labels
        handoff.unlikely = _is_unlikely(handoff, round_.threshold)
        handoff.advice = _hindrances(current, handoff, spoilt)
        if danger:
            handoff.advice.append(f"{_endangered(study, danger)} The round goes on until that is settled.")
    else:
        handoff.status, handoff.covered, handoff.advice = (
            "failed",
            0,
            [_why_it_failed(study, current, danger)],
        )
    return handoff


def _endangered(study: Study, danger: Danger) -> str:
    names = ", ".join(danger.classes[:10]) + ", ..." * (len(danger.classes) > 10)
    kind = "class" if len(danger.classes) == 1 else "small classes"
    return (
        f"The model found {danger.hits:,} of the {danger.n:,} cases of the {kind} {names}, and "
        f"minimum_recall asks for {study.settings.minimum_recall:.0%}."
    )


def _why_it_failed(study: Study, last: Stage, danger: Danger | None) -> str:
    agree, n = last.labelled
    partial = f"`blind-policy certify {study.project} --partial`"
    if danger and agree >= last.round.threshold * n:
        why = f". {_endangered(study, danger)} {partial} sends the tasks that endanger it to people."
    elif last.exhausted and agree >= last.round.threshold * n:
        why = f": {agree:,} of {n:,} labels agree, but its queue ran out of tasks first."
    else:
        why = f". Improve the model or its instructions, or hand over its safe part with {partial}."
    return f"The round ended without a certificate{why}"


def _is_unlikely(handoff: Handoff, threshold: float) -> bool:
    agree, n = handoff.agree, handoff.labels
    below = n >= 10 and wilson(Share(agree / n, n), 1.28).high < threshold
    return below or (n >= 30 and handoff.labels_expected is None and agree < (1 + 3 * threshold) / 4 * n)


def _hindrances(current: Stage, handoff: Handoff, spoilt: int) -> list[str]:
    found, threshold, expected = [], current.round.threshold, handoff.labels_expected
    agree, n, outside = handoff.agree, handoff.labels, handoff.outside
    if current.round.lapsed or outside > _NOTABLE * current.sizes[0]:
        lapsed = "The round had passed, and needs a few more labels: " if current.round.lapsed else ""
        found.append(
            f"{lapsed}{outside:,} of its tasks were labelled out of the drawn order, which leaves fewer to "
            "hand over and proves nothing. Label All Tasks serves the right ones."
        )
    if handoff.unlikely:
        found.append(
            f"The model is unlikely to pass: {agree:,} of {n:,} agree, against a threshold of "
            f"{threshold:.0%}."
        )
    elif n >= 30 and expected is None:
        found.append(
            f"{agree:,} of {n:,} labels agree, but too few tasks may be left to prove the claim for."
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
    fallen = (
        f"The audit found agreement under {claimed_agreement(round_):.0%}: {audit.agree:,} of {audit.n:,}."
    )
    if round_.state == "undone":
        handoff.covered = 0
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
