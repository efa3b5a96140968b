"""What a command pays for Label Studio's SDK."""

import subprocess
import sys

_PROGRAM = """
import sys
from backend.label_studio.transport import Transport

exports = Transport("http://127.0.0.1:1", "token").sdk.projects.exports
print("pandas" in sys.modules, sys.get_lazy_imports(), sys.get_lazy_imports_filter())
"""


def test_sdk_is_loaded_without_pandas_and_leaves_imports_as_they_were():
    assert subprocess.check_output([sys.executable, "-c", _PROGRAM], text=True) == "False normal None\n"
