"""Label Studio as teams deploy it: with a cap on its pages, and a limit on its requests."""

import json

from werkzeug import Response

from tests.support.receiver import Receiver
from tests.support.stack import gateway
from tests.support.wire import task


def as_json(body, status=200, **headers):
    return Response(json.dumps(body), status, headers, mimetype="application/json")


def test_listing_is_read_to_its_total_under_a_cap_on_the_page_size():
    def listing(request):
        found = [n for n in json.loads(request.args["query"])["selectedItems"]["included"] if n != 7]
        return as_json({"tasks": [task(number=n) for n in found[:30]], "total": len(found)})

    with Receiver(listing) as studio:
        listed = [one.id for one in gateway(studio.url, "token").tasks_by_id(1, range(1, 401))]
    assert listed == [n for n in range(1, 401) if n != 7]


def test_too_many_requests_are_waited_out():
    replies = iter([as_json({}, 429), as_json({}, 429, **{"Retry-After": "0"}), as_json([])])
    with Receiver(lambda _: next(replies)) as studio:
        assert gateway(studio.url, "token").annotations_with_drafts(1) == set()
    assert len(studio.requests) == 3
