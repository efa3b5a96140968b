"""`compare`, `improve`, `adopt` and `confusions`: the commands that find a better model."""

import sys
from argparse import Namespace
from pathlib import Path

from backend.answering.choosing.adopting import adopt as adopt_candidate
from backend.answering.choosing.adopting import chosen, describe_adoption
from backend.answering.choosing.candidates import Wish, candidates_of, of_answers
from backend.answering.choosing.comparing import last_comparison, plan_comparison
from backend.answering.choosing.improving import Effort, plan_improvement
from backend.bootstrap import Services
from backend.cli.context import confirm, open_services, write_out
from backend.cli.following import follow
from backend.datasets.answers.taking import How
from backend.datasets.reading import opened
from backend.formats import render
from backend.formats.text import printable
from backend.worker.operations import Order
from blind_policy.errors import UserError

_LONGEST_INSTRUCTIONS = 1 << 20


def compare(arguments: Namespace) -> None:
    instructions = {_name(path, arguments.instructions): _text(path) for path in arguments.instructions}
    with open_services() as services:
        uid = _checked(services, arguments.project)
        wish = Wish(arguments.models, instructions, arguments.source_urls, [], dict(arguments.prices))
        for path in arguments.files:
            taken = services.take_file(uid, path, _how(arguments))
            print(printable(str(taken)), file=sys.stderr)
            wish.answers.append(taken.id)
        candidates = candidates_of(services.sources, services.store.studies.get(uid), wish)
        plan = plan_comparison(services.store, uid, candidates)
        confirm(plan, arguments, not plan.calls, aside=True)
        follow(services, uid, "compare", Order(candidates=candidates))
        _print_result(services, uid, arguments)


def improve(arguments: Namespace) -> None:
    effort = Effort(arguments.calls, arguments.teacher)
    with open_services() as services:
        uid = _checked(services, arguments.project)
        confirm(plan_improvement(services.store, uid, effort), arguments, aside=True)
        follow(services, uid, "improve", Order(effort=effort))
        _print_result(services, uid, arguments)


def adopt(arguments: Namespace) -> None:
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        candidate = chosen(services.store, uid, arguments.name)
        confirm(describe_adoption(services.store, uid, candidate), arguments)
        print(printable(adopt_candidate(services.store, uid, candidate)))


def confusions(arguments: Namespace) -> None:
    with open_services() as services:
        found = services.with_answers().confusions(_checked(services, arguments.project), arguments.each)
    write_out(arguments.output, render(found, arguments.format))


def take_answers(arguments: Namespace) -> None:
    """`prelabel --from`."""
    with open_services() as services:
        uid, how = _checked(services, arguments.project), _how(arguments)
        taken = (
            services.take_file(uid, arguments.file, how)
            if arguments.file
            else services.take_predictions(uid, how)
        )
        candidate = of_answers(taken.id)
        confirm(f"{taken}\n{describe_adoption(services.store, uid, candidate)}", arguments)
        print(printable(adopt_candidate(services.store, uid, candidate)), "Nothing was sent to Label Studio.")


def _checked(services: Services, project: int) -> str:
    services.reconcile(uid := services.store.studies.uid_of(project))
    return uid


def _how(arguments: Namespace) -> How:
    return How(arguments.match, arguments.model_version, arguments.skip_bad_rows, arguments.dry_run)


def _name(path: Path, among: list[Path]) -> str:
    return path.name if sum(other.name == path.name for other in among) == 1 else str(path)


def _text(path: Path) -> str:
    with opened(path) as file:
        content = file.read(_LONGEST_INSTRUCTIONS + 1)
        if len(content) > _LONGEST_INSTRUCTIONS or b"\0" in content:
            raise UserError(f"{path} is not a page of UTF-8 text, which instructions have to be.")
        return "\n".join(content.decode("utf-8-sig").splitlines())


def _print_result(services: Services, uid: str, arguments: Namespace) -> None:
    result = last_comparison(services.store, uid).result
    write_out(arguments.output, render(result, arguments.format))
    if result.winner:
        print(
            f"`blind-policy adopt {result.project}` puts {printable(result.winner)} in use.", file=sys.stderr
        )
