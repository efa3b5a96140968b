"""`estimate`, `mend`, `adjudicate` and `export --final`: the commands that finish a dataset."""

import sys
from argparse import Namespace

from backend.bootstrap import Services
from backend.cli.context import confirm, open_services, write_out, writing
from backend.datasets.final.adjudication import tab_link
from backend.datasets.final.estimating import plan_sample
from backend.datasets.final.mending import mending
from backend.datasets.final.table import KINDS
from backend.formats import render
from backend.worker.operations import Order
from blind_policy.errors import UserError


def estimate(arguments: Namespace) -> None:
    with open_services() as services:
        services.bring_up_to_date(uid := services.store.studies.uid_of(arguments.project))
        if arguments.sample is not None:
            plan = plan_sample(services.store, uid, arguments.sample)
            confirm(plan, arguments, not plan.wanted.keys, aside=True)
            services.with_answers().carry_out_now(uid, "sample", Order(tasks=arguments.sample))
        found = services.estimate(uid, arguments.by, arguments.margin)
    write_out(arguments.output, render(found, arguments.format))
    if found.queue:
        _say_where(services, arguments.project)
    elif found.shares is None:
        print(f"`blind-policy estimate {found.project} --sample 200` draws a sample.", file=sys.stderr)


def mend(arguments: Namespace) -> None:
    with open_services() as services:
        services.bring_up_to_date(uid := services.store.studies.uid_of(arguments.project))
        if arguments.tasks is not None:
            confirm(
                services.preview(uid, "mend", order := Order(tasks=arguments.tasks)), arguments, aside=True
            )
            services.carry_out_now(uid, "mend", order)
        found = mending(services.store, uid)
    write_out(arguments.output, render(found, arguments.format))
    if found.waiting:
        _say_where(services, arguments.project)
    elif found.steps:
        print(
            f"`blind-policy mend {found.project} --tasks {found.steps[0].tasks}` sends the likeliest.",
            file=sys.stderr,
        )


def _say_where(services: Services, project: int) -> None:
    print(
        f"Annotators press Label All Tasks as usual:\n{services.label_studio.stream_link(project)}",
        file=sys.stderr,
    )


def adjudicate(arguments: Namespace) -> None:
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        if arguments.dry_run:
            confirm(services.preview(uid, "adjudicate", Order()), arguments)
        print(services.carry_out_now(uid, "adjudicate", Order()))
        if link := tab_link(services.store, services.label_studio, services.store.studies.get(uid)):
            print(f"On each, a lead corrects a wrong label, or submits one of their own:\n{link}")


def export_final(arguments: Namespace) -> None:
    path = arguments.output
    kind = arguments.format or path.suffix.lower().removeprefix(".")
    if kind not in KINDS:
        raise UserError(
            "The final table is CSV, JSON Lines or Parquet; end the file's name in .csv, .jsonl or .parquet."
        )
    with open_services() as services, writing(path) as file:
        card = services.export_final(services.store.studies.uid_of(arguments.project), file, kind)
    counts = ", ".join(f"{count:,} {source}" for source, count in sorted(card.sources.items()))
    said = f"Wrote {sum(card.sources.values()):,} tasks to {path}: {counts or 'the project is empty'}."
    if path.is_file():
        write_out(beside := path.with_name(f"{path.stem}.card.md"), render(card, "markdown"))
        said += f" Their card is {beside}."
    if card.sources.get("unresolved"):
        said += f" `blind-policy adjudicate {arguments.project}` lists the unresolved ones for a lead."
    print(said, file=sys.stdout if path.is_file() else sys.stderr)
