"""`export --final`: the table, and the card that says how it was made."""

from collections import Counter
from typing import IO

from backend.datasets.final.rows import final_form, finals_of_project
from backend.datasets.final.table import write_final
from backend.formats.finishing import Card, Certified
from backend.handoff.rounds import load_round
from backend.label_studio.client import LabelStudio
from backend.reporting.live import bring_up_to_date, live_report
from backend.store import Store
from blind_policy.certification.certificate import claim_of
from blind_policy.finishing.mending import turned_labels
from blind_policy.finishing.resolution import Origin


def export_final(
    store: Store, studio: LabelStudio, uid: str, output: IO[bytes] | None, kind: str = "csv"
) -> Card:
    """Without an `output`, only the card is made."""
    bring_up_to_date(store, studio, uid)
    finals = finals_of_project(store, studio, uid)
    if output is None:
        sources = Counter[Origin](final.resolved.origin for final in finals)
    else:
        sources = write_final(final_form(store.studies.get(uid)), finals, output, kind)
    report, (study, cells) = live_report(store, studio, uid), store.tasks.tally(uid)
    handed = [round_ for round_ in study.rounds if round_.handed and round_.state != "undone"]
    certificates = [
        Certified(r.number, claim_of(r, r.handed), r.revoked, load_round(store, study, cells, r).audit())
        for r in handed
        if r.handed
    ]
    used = dict.fromkeys(
        [
            study.version,
            *(r.version for r in handed),
            *(v.model_version for v in report.versions if v.shown.n),
        ]
    )
    versions = {name: study.versions[name] for name in used if name}
    return Card(report, dict(sources), versions, certificates, turned_labels(report.versions))
