"""`prelabel`, `certify` and `handoff`: the commands that can spend money."""

from argparse import Namespace

from backend.answering import prelabel as prelabelling
from backend.bootstrap import Services
from backend.cli.choosing import take_answers
from backend.cli.context import confirm, open_services
from backend.formats.text import printable
from backend.suggesters import REASONS
from backend.worker.operations import Order
from blind_policy.certification.handing import is_finished
from blind_policy.errors import UserError


def prelabel(arguments: Namespace) -> None:
    if arguments.file or arguments.from_predictions:
        take_answers(arguments)
        return
    if arguments.match or arguments.model_version or arguments.skip_bad_rows:
        raise UserError("--match, --model-version and --skip-bad-rows go with --from or --from-predictions.")
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        services.reconcile(uid)
        study = services.store.studies.get(uid)
        if arguments.trials:
            if arguments.dry_run:
                confirm(f"This would show, and so expose, up to {arguments.trials} answers.", arguments)
            trials = services.with_answers().try_prompt(study, arguments.trials)
            parts = [f"Prompt:\n{study.versions[study.version].prompt or '(the source takes none)'}"]
            parts += [f"Task {trial.task}:\n{trial.message}\nAnswer: {trial.answer}" for trial in trials]
            print("\n".join(map(printable, "\n\n".join(parts).split("\n"))))
            return
        wanted = prelabelling.unlabelled(services.store, study)
        confirm(wanted.estimate, arguments, not wanted.keys)
        failed = prelabelling.prelabel(services.with_answers().store, study, wanted.keys)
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
        services.bring_up_to_date(uid)
        if plan := services.plan_round(uid, arguments.partial, arguments.restart):
            confirm(plan, arguments, not plan.wanted.keys)
            services.with_answers().open_round(uid, plan)
        _print_standing(services, uid)


def handoff(arguments: Namespace) -> None:
    if arguments.round is not None and not arguments.undo:
        raise UserError("--round chooses the handoff to undo; add --undo, or leave it out.")
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        if arguments.undo:
            if arguments.dry_run:
                confirm(services.preview(uid, "undo", Order(arguments.round)), arguments)
            print(services.undo_handoff(uid, arguments.round))
            return
        plan = services.plan_handoff(uid)
        confirm(plan, arguments, is_finished(plan.round))
        print(services.with_answers().carry_out(uid, plan))
        _print_standing(services, uid)


def _print_standing(services: Services, uid: str) -> None:
    status = services.live_report(uid).handoff
    expected = (
        f"; about {status.labels_expected:,} more blind labels are expected" if status.labels_expected else ""
    )
    print(f"Round {status.round} is {status.words}{expected}.", *map(printable, status.advice), sep="\n")
    if status.link:
        print(f"Annotators press Label All Tasks as usual:\n{status.link}")
