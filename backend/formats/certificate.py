"""The certificate's wording."""

from backend.formats.document import Document, Section, Table, table
from blind_policy.certification.certificate import Certificate, EarlierRound
from blind_policy.study import Outlook

_ROLLED_BACK = (
    "Redis lost writes of this study, as when a backup is restored. Any round or audit from the lost time is "
    "not listed here, and the confidence does not allow for it."
)
_STATES = {
    "stale": "The model, prompt, label config or bar has changed since, so this certificate is void.",
    "abandoned": "The round was given up for a later one.",
    "revoked": "The audit found that agreement has fallen, and revoked this certificate.",
    "undone": "The handoff was undone.",
}
_FOLLOWS = (
    "Another study of this project came before. Any rounds that it ran are not listed here, and the "
    "confidence does not allow for them."
)


def _ending(earlier: EarlierRound) -> str:
    return "revoked, then undone" if earlier.revoked and earlier.state == "undone" else earlier.state


def estimates_of(outlook: Outlook) -> dict[str, str]:
    """The lowest recalls only, since a project can have hundreds of classes."""
    small = ", ".join(outlook.small[:10]) + f" and {len(outlook.small) - 10:,} more" * (
        len(outlook.small) > 10
    )
    rows = {"Estimated agreement of the machine labels": f"{outlook.agreement:.1%}"}
    for name, recall in sorted(outlook.recall.items(), key=lambda pair: pair[1])[:10]:
        rows[f"Estimated recall of {name or f'the small classes together ({small})'}"] = f"{recall:.1%}"
    return rows


def _estimated(certificate: Certificate) -> list[str | Table]:
    if certificate.estimated is None:
        return ["Only the claim above is certified. It says nothing about any one class."]
    rows = table(["Estimate", "Value"], *estimates_of(certificate.estimated).items())
    return ["Only the claim above is certified. These figures are from when the round closed.", rows]


def certificate_document(certificate: Certificate) -> Document:
    counts, cut = certificate.counts, certificate.confidence_cut
    population = "the tasks that were unlabelled and never exposed when the round opened"
    population += "" if cut is None else f", and on which the model's confidence is at least {cut:.6g}"
    test = table(
        ["Count", "Value"],
        ["Population", f"{counts.population:,}"],
        ["Covered, with the audit's tasks", f"{counts.covered:,}"],
        ["Drawn tasks used", f"{counts.n:,}"],
        ["Of those, not a blind agreement", f"{counts.misses:,}"],
        ["Disagreements known in the population", f"{counts.seen:,}"],
        ["E-value", f"{counts.e_value:,.1f}, where {1 / certificate.alpha:,.1f} is needed"],
        ["Lower bound on agreement", f"{counts.low:.1%}"],
    )
    earlier = table(
        ["Round", "Model version", "Threshold", "Error rate spent", "Ended as"],
        *(
            [str(r.round), r.model_version, f"{r.threshold:.1%}", f"{r.alpha:.3g}", _ending(r)]
            for r in certificate.earlier_rounds
        ),
    )
    draw = (
        "Tasks were drawn uniformly from those left for the model, each time with a fresh salt. Between "
        "the draws, people labelled the riskiest tasks. The exported dataset holds every salt and bet."
    )
    if (chance := certificate.draw.inclusion_probability) is not None:
        draw = (
            f"The population was ordered by a hash keyed with the salt {certificate.draw.salt}, which was "
            f"drawn after the population was fixed. Each task had a chance of {chance:.4g} of being among "
            "those used."
        )
    states = {certificate.state, "revoked" if certificate.revoked else ""}
    warnings = [text for state, text in _STATES.items() if state in states]
    warnings += [_FOLLOWS] if certificate.follows_another_study else []
    warnings += [] if certificate.holds else ["The labels at hand do not support the claim."]
    warnings += [_ROLLED_BACK] if certificate.rolled_back else []
    rules = [f"Agreement on {name} means {rule}." for name, rule in certificate.rule.items()]
    check = "`blind-policy certificate FILE` works all this out again from the exported dataset."
    sections = [
        Section("Population", [f"It holds {population}."]),
        Section("Draw", [draw]),
        Section("Test", [test, *rules]),
        Section("Estimated, and not certified", _estimated(certificate)),
        Section("Earlier rounds", [earlier if earlier.rows else "There were none."]),
        Section("Check it", [check]),
    ]
    title = f"Certificate of project {certificate.project}, round {certificate.round}"
    return Document(
        title, f"model version {certificate.model_version}", certificate.claim, warnings, [], sections
    )
