"""The dashboard's page for the dataset."""

from flask import Blueprint
from werkzeug.wrappers import Response

from backend.web.pages import require_session, show

routes = Blueprint("dataset_page", __name__, url_prefix="/projects/<int:project>/dataset")
routes.before_request(require_session)

_DOWNLOADS = [
    ("Report", "report", "html"),
    ("Report as JSON", "report", "json"),
    ("Every label with its provenance", "export", "json"),
    ("Every label as CSV", "export", "csv"),
]


@routes.get("")
def dataset(project: int) -> Response:
    return show("dataset.html", downloads=_DOWNLOADS)
