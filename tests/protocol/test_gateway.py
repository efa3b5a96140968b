"""Label Studio as teams deploy it: behind a proxy, with a cap on its pages and a limit on its requests."""

import json
import random
from ipaddress import ip_address

import pytest
from werkzeug import Response

from backend.label_studio import LabelStudioError
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import NoAnswer
from backend.suggesters.files import Files, may_hold_storage
from tests.support.receiver import Receiver
from tests.support.stack import gateway
from tests.support.stand_in_studio import StandInStudio


def as_json(body, status=200, **headers):
    return Response(json.dumps(body), status, headers, mimetype="application/json")


class Limited(StandInStudio):
    """Cuts pages to `cap` tasks, and its proxy gives up on more than `slow`."""

    cap = slow = 10_000
    listed = 0

    def _listing(self, request):
        page = super()._listing(request)
        self.listed += len(page["tasks"][: self.cap])
        return page | {"tasks": page["tasks"][: self.cap]}

    def _answer(self, request):
        too_slow = int(request.args["page_size"]) > self.slow
        return Response("<html>", 504) if too_slow else super()._answer(request)


@pytest.mark.parametrize("limit", ["cap", "slow"])
def test_every_listing_is_whole_under_a_limit_on_its_pages(limit):
    with Limited(0) as studio:
        setattr(studio, limit, 30)
        ids = [task["id"] for task in studio.add(450)]
        for task in studio.tasks.values():
            studio.store(task, "predictions", {"model_version": "ours"})
        del studio.tasks[gone := ids.pop(7)]
        tasks = gateway(studio.url, "token").tasks(1)
        assert [task.id for block in tasks.everything(TaskPayload, 0) for task in block] == ids
        assert [task.id for task in tasks.by_id(sorted([*ids, gone]))] == ids
        assert [task.id for task in tasks.changed(0)] == ids == tasks.unfinished_with_prediction("ours")
        assert [task.id for task in tasks.untouched(300)] == ids[:300]


@pytest.mark.parametrize(("limit", "cause"), [("cap", "lists none"), ("slow", "proxy .* stopped waiting")])
def test_listing_that_cannot_be_whole_fails_with_its_cause(limit, cause):
    with Limited(0) as studio, pytest.raises(LabelStudioError, match=cause):
        setattr(studio, limit, 0)
        studio.add(3)
        gateway(studio.url, "token").tasks(1).untouched(3)


@pytest.mark.parametrize("deleted", [0, 1, 5, 700, 3000])
def test_deleted_tasks_are_found_without_reading_the_rest(deleted):
    with Limited(0) as studio:
        studio.add(3000)
        tasks = gateway(studio.url, "token").tasks(1)
        keys = {task.id: task.key for block in tasks.everything(TaskPayload, 0) for task in block}
        gone = random.Random(deleted).sample(sorted(keys), deleted)
        for number in gone:
            del studio.tasks[number]
        # As SQLite leaves it when a new task takes the id of a deleted one.
        former = [f"{number}:1" for number in list(studio.tasks)[-1:]]
        studio.listed = 0
        assert sorted(tasks.missing([*keys.values(), *former])) == sorted([*map(keys.get, gone), *former])
        assert studio.listed <= 310 * (deleted + 1)


def test_too_many_requests_are_waited_out():
    replies = iter([as_json({}, 429), as_json({}, 429, **{"Retry-After": "0"}), as_json([])])
    with Receiver(lambda _: next(replies)) as studio:
        assert gateway(studio.url, "token").annotations_with_drafts(1) == set()
    assert len(studio.requests) == 3


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        ("upload/1/a b.png", "/storage-data/uploaded/?filepath=upload/1/a b.png"),
        ("/label/data/upload/1/a%20b.png", "/data/upload/1/a b.png?"),
        ("https://studio.test/label/data/local-files/?d=a.png", "/data/local-files/?d=a.png"),
        ("https://studio.test/label/storage-data/uploaded/?filepath=a", "/storage-data/uploaded/?filepath=a"),
    ],
)
@pytest.mark.parametrize("own_path", ["", "/label"])
def test_label_studios_files_are_read_from_it_whatever_host_and_path_they_name(address, asked, own_path):
    with Receiver(lambda _: Response("file")) as studio:
        assert Files(gateway(studio.url + own_path, "token")).fetch(1, address).content == b"file"
    (request,) = studio.requests
    query = "&".join(f"{name}={value}" for name, value in request.args.items())
    assert f"{request.path}?{query}" == own_path + asked


def test_private_bucket_is_read_only_where_label_studio_itself_points():
    def on_to(url):
        return Response(status=303, headers={"Location": url})

    with (
        Receiver() as other,
        Receiver(lambda r: Response("file") if r.path == "/a" else on_to(other.url)) as bucket,
        Receiver(lambda r: on_to(f"{bucket.url}/{'a' if '/1/' in r.path else 'b'}")) as studio,
    ):
        fetch = Files(gateway(studio.url, "token")).fetch
        assert fetch(1, "s3://bucket/a").content == b"file"
        for address in ("s3://bucket/b", f"{bucket.url}/a"):
            with pytest.raises(NoAnswer, match="file_refused"):
                fetch(2, address)
    assert not other.requests and ["Authorization" in r.headers for r in bucket.requests] == [False, False]
    assert not may_hold_storage(ip_address("169.254.0.1"))
