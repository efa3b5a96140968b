"""What a command shows while Label Studio keeps it waiting."""

import os
import pty
import subprocess
import time

from tests.support.stack import BIN, Stack
from tests.support.stand_in_studio import StandInStudio


class SlowStudio(StandInStudio):
    def _listing(self, request):
        before, page = self.full_readings, super()._listing(request)
        time.sleep(1.5 * (self.full_readings - before))
        return page


def test_connect_and_export_count_seconds_and_then_tasks_on_a_terminal(tmp_path, model):
    with SlowStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        studio.add(1200)
        for words in (["connect", "1", "--url", stack.url], ["export", "1", "-o", tmp_path / "dataset.json"]):
            screen, terminal = pty.openpty()
            command, variables = [BIN / "blind-policy", *words], os.environ | stack.variables
            done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=terminal, check=True)
            shown = os.read(screen, 1 << 16).decode()
            os.close(screen), os.close(terminal)
            assert "Reading tasks from Label Studio: 0 of 1,200, after 1 s\r" in shown
            assert shown.rstrip().endswith("\rReading tasks from Label Studio: 1,200 of 1,200")
            assert shown.endswith("\n") and b"Reading" not in done.stdout
