"""Deletes things in real Label Studio while our worker may be writing to it.

Label Studio lists the rows that depend on a thing and then deletes them. If a tab, export or prediction is
added in between, or SQLite is locked, it answers 500. An admin would press Delete again, and so do these.
"""

from tests.support import eventually


def delete(study, path):
    _until_done(study, "DELETE", path)


def delete_tasks(study, ids, action="delete_tasks"):
    body = {"selectedItems": {"all": False, "included": ids}}
    _until_done(study, "POST", "/api/dm/actions/", json=body, params={"id": action, "project": study.id})


def _until_done(study, method, path, **request):
    replies = []

    def answered():
        replies.append(study.server.api.request(method, path, **request))
        return not replies[-1].is_server_error

    eventually(answered, 60)
    # An attempt can fail after the thing itself has gone.
    assert replies[-1].is_success or (len(replies) > 1 and replies[-1].status_code == 404), replies[-1].text
