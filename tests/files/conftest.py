import json
from functools import partial

import pytest

from backend.datasets.plain.export import report_plain_export
from backend.datasets.reading import report_file
from backend.tuning import Tuning


@pytest.fixture
def report(tmp_path):
    def read(content, **sizes):
        (tmp_path / "file").write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
        return report_file(
            tmp_path / "file", partial(report_plain_export, tuning=Tuning(**sizes)) if sizes else None
        )

    return read
