"""The operations: what each would do, and how it is carried out. Every interface starts them from here."""

from collections.abc import Callable
from typing import NamedTuple

from backend.answering.answers import Answers
from backend.answering.choosing.adopting import adopt, describe_adoption
from backend.answering.choosing.comparing import plan_comparison, run_comparison
from backend.answering.choosing.improving import improve, plan_improvement
from backend.answering.prelabel import prelabel, unlabelled
from backend.datasets.final.adjudication import conflicts_of, list_conflicts
from backend.datasets.final.estimating import draw_sample, plan_sample
from backend.datasets.final.mending import describe_mending, send_for_mending
from backend.handoff.handing_over import carry_out, plan_handoff
from backend.handoff.opening import open_round, plan_round
from backend.handoff.undo import describe_undo, plan_undo, undo_handoff
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.sync.reconcile import reconcile
from backend.worker.operations import Order


class Operation(NamedTuple):
    """Both take a study's uid and an order. `preview` refuses as `run` would, and `run` says what it did."""

    preview: Callable[[str, Order], object]
    run: Callable[[str, Order], object]


def catalogue(store: Store, studio: LabelStudio, answers: Answers) -> dict[str, Operation]:
    def certify(uid: str, _: Order) -> str:
        reconcile(store, studio, uid)
        if plan := plan_round(store, studio, uid):
            open_round(store, studio, uid, plan)
        return "The round is open."

    def answer_all(uid: str, _: Order) -> str:
        study = store.studies.get(uid)
        keys = unlabelled(store, study).keys
        return (
            f"The model answered {len(keys) - prelabel(store, study, keys).total():,} of {len(keys):,} tasks."
        )

    return {
        "certify": Operation(
            lambda uid, _: plan_round(store, studio, uid) or "A round is already open, and stays as it is.",
            certify,
        ),
        "handoff": Operation(
            lambda uid, _: plan_handoff(store, studio, uid),
            lambda uid, _: carry_out(store, studio, uid, plan_handoff(store, studio, uid)),
        ),
        "undo": Operation(
            lambda uid, order: describe_undo(plan_undo(store, studio, uid, order.round)),
            lambda uid, order: undo_handoff(store, studio, uid, order.round),
        ),
        "prelabel": Operation(lambda uid, _: unlabelled(store, store.studies.get(uid)).estimate, answer_all),
        "compare": Operation(
            lambda uid, order: plan_comparison(store, uid, order.candidates),
            lambda uid, order: run_comparison(store, studio, answers, uid, order.candidates),
        ),
        "improve": Operation(
            lambda uid, order: plan_improvement(store, uid, order.effort),
            lambda uid, order: improve(store, studio, answers, uid, order.effort),
        ),
        "sample": Operation(
            lambda uid, order: plan_sample(store, uid, order.tasks),
            lambda uid, order: draw_sample(store, studio, uid, order.tasks),
        ),
        "mend": Operation(
            lambda uid, order: describe_mending(store, uid, order.tasks),
            lambda uid, order: send_for_mending(store, studio, uid, order.tasks),
        ),
        "adjudicate": Operation(
            lambda uid, _: conflicts_of(store, studio, uid), lambda uid, _: list_conflicts(store, studio, uid)
        ),
        "adopt": Operation(
            lambda uid, order: describe_adoption(store, uid, order.candidates[0]),
            lambda uid, order: adopt(store, uid, order.candidates[0]),
        ),
    }
