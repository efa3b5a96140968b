import json

import pytest

from backend.datasets.reading import report_file


@pytest.fixture
def report(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
        return report_file(tmp_path / "file")

    return read
