import json
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFIG = (
    '<View><Text name="text" value="$text"/><Choices name="label" toName="text" choice="single">'
    '<Choice value="Positive"/><Choice value="Negative"/><Choice value="Neutral"/></Choices></View>'
)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.03)
    return value


def capture(name):
    """A body recorded from Label Studio 1.23.2."""
    return json.loads((ROOT / "tests/captures" / name).read_text())


def choices(*values, control="label", origin="manual"):
    region = {"from_name": control, "to_name": "text", "type": "choices", "origin": origin}
    return [{**region, "value": {"choices": list(values)}}] if values else []
