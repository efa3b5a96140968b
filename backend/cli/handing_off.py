"""`prelabel`, `certify` and `handoff`: the commands that can spend money."""

from argparse import Namespace

from backend.answering import prelabel as prelabelling
from backend.bootstrap import Services
from backend.cli.context import confirm, open_services
from backend.formats.text import printable
from backend.handoff import rounds as certification
from backend.handoff.handing_over import hand_off, plan_handoff, repair_handoffs
from backend.handoff.undo import plan_undo, undo_handoff
from backend.reporting.live import bring_up_to_date, live_report
from backend.suggesters import REASONS
from backend.sync.reconcile import reconcile
from backend.worker.threads import Worker
from blind_policy.errors import UserError


def _with_a_worker(services: Services) -> Services:
    if not services.store.jobs.worker_runs():
        Worker(services.warm_up()).start_prelabelling()
    return services


def prelabel(arguments: Namespace) -> None:
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        reconcile(services, uid)
        study = services.store.studies.get(uid)
        if arguments.trials:
            trials = prelabelling.try_prompt(_with_a_worker(services), study, arguments.trials)
            parts = [f"Prompt:\n{study.versions[study.version].prompt or '(the source takes none)'}"]
            parts += [f"Task {trial.task}:\n{trial.message}\nAnswer: {trial.answer}" for trial in trials]
            print("\n".join(map(printable, "\n\n".join(parts).split("\n"))))
            return
        wanted = prelabelling.unlabelled(services, study)
        confirm(wanted.estimate, arguments.yes or not wanted.keys)
        failed = prelabelling.prelabel(_with_a_worker(services), study, wanted.keys)
    if wanted.keys and failed.total() == len(wanted.keys):
        raise UserError(f"The model answered none of them: {REASONS[failed.most_common(1)[0][0]]}.")
    print(
        f"The model answered {len(wanted.keys) - failed.total():,} tasks. Nothing was sent to Label Studio."
    )
    for reason, count in failed.most_common():
        print(f"No answer for {count:,} ({reason}): {REASONS[reason]}.")


def certify(arguments: Namespace) -> None:
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        bring_up_to_date(services, uid)
        if plan := certification.plan_round(services, uid, arguments.partial, arguments.restart):
            confirm(plan, arguments.yes or not plan.wanted.keys)
            certification.open_round(_with_a_worker(services), uid, plan)
        _print_standing(services, uid)


def handoff(arguments: Namespace) -> None:
    if arguments.round is not None and not arguments.undo:
        raise UserError("--round chooses the handoff to undo; add --undo, or leave it out.")
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        if arguments.undo:
            print(undo_handoff(services, uid, plan_undo(services, uid, arguments.round).round))
            return
        plan = plan_handoff(services, uid)
        if plan.round.state == "handed_off":
            print(plan, *repair_handoffs(services, uid) or ["Nothing needed repair."])
        else:
            confirm(plan, arguments.yes)
            print(f"Wrote {hand_off(_with_a_worker(services), uid, plan):,} machine labels.")
        _print_standing(services, uid)


def _print_standing(services: Services, uid: str) -> None:
    status = live_report(services, uid).handoff
    expected = (
        f"; about {status.labels_expected:,} more blind labels are expected" if status.labels_expected else ""
    )
    print(f"Round {status.round} is {status.status.replace('_', ' ')}{expected}.", *status.advice, sep="\n")
    if status.link:
        print(
            f"Annotators label the Blind queue here, and open the link again after each wave:\n{status.link}"
        )
