"""The final table, as its readers load it."""

import json

import datasets
import pandas as pd
import pytest

from backend import StudyFile, UserError
from backend.datasets.final.rows import Stored, final_of
from backend.datasets.final.table import write_final
from blind_policy.form import Region
from blind_policy.ledger import Label, Revision
from tests.method.world import World
from tests.support import ROOT

CONFIG = """<View><Text name="text" value="$text"/>
<Choices name="one" toName="text"><Choice value="=A1"/></Choices>
<Choices name="many" toName="text" choice="multiple"><Choice value="x"/><Choice value="y"/></Choices>
<Taxonomy name="tree" toName="text"><Choice value="a"><Choice value="b"/></Choice></Taxonomy>
<Rating name="stars" toName="text"/><Number name="count" toName="text"/>
<Labels name="spans" toName="text"><Label value="Place"/></Labels>
<TextArea name="why" toName="text" required="true"/></View>"""
VALUES = {
    "one": {"choices": ["=A1"]},
    "many": {"choices": ["y", "x"]},
    "tree": {"taxonomy": [["a", "b"]]},
    "stars": {"rating": 4},
    "count": {"number": 2.5},
    "spans": {"start": 0, "end": 4, "text": "Oslo", "labels": ["Place"]},
    "why": {"text": ["two\nlines"]},
}


def written(path):
    """The first task has no label, and the tasks' fields differ in name and type."""
    world = World(config=CONFIG)
    bare, labelled = world.task(answer=None), world.task(blind=True, answer=None)
    first = Revision(5, tuple(Region(name, value) for name, value in VALUES.items()))
    world.see(labelled, labels=[Label(5, world.tick(), 1, "person", first)])
    finals = [
        final_of(
            world.study, world.form, bare, {"text": "=SUM(A1)", "n": 1, "mixed": 1, "label": "gold"}, [], {}
        ),
        final_of(
            world.study,
            world.form,
            labelled,
            {"text": "Oslo, é", "n": 2, "mixed": {"a": [1]}, "llm_note": "The model chose"},
            [Stored(5, [{"from_name": "one"}])],
            {},
        ),
    ]
    with path.open("wb") as file:
        write_final(world.form, finals, file, path.suffix[1:])
    return path


@pytest.mark.parametrize(
    ("kind", "builder", "read"),
    [
        ("csv", "csv", pd.read_csv),
        ("jsonl", "json", lambda path: pd.read_json(path, lines=True)),
        ("parquet", "parquet", pd.read_parquet),
    ],
)
def test_it_loads_in_pandas_and_in_hugging_face_datasets(tmp_path, monkeypatch, kind, builder, read):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    path = written(tmp_path / f"final.{kind}")
    loaded = datasets.load_dataset(builder, data_files=str(path), cache_dir=str(tmp_path), split="train")
    for bare, row in (read(path).to_dict("records"), loaded.to_list()):
        assert [*row][:6] == ["task", "text", "n", "mixed", "data.label", "label"]
        assert (bare["source"], row["source"], row["text"], row["n"]) == (
            "none",
            "person_unassisted",
            "Oslo, é",
            2,
        )
        assert bare["text"] == ("'=SUM(A1)" if kind == "csv" else "=SUM(A1)")
        assert json.loads(row["label"]) == {
            "one": "=A1",
            "many": ["x", "y"],
            "tree": ["a > b"],
            "stars": "4",
            "count": "2.5",
            "spans": [VALUES["spans"]],
            "why": "two lines",
        }
        assert "The model chose" not in str(row)


def test_export_of_an_earlier_release_gives_its_final_table():
    file = StudyFile(ROOT / "tests/stored/format-2-export.json.gz")
    final = file.final()
    assert len(final) == file.report()["tasks"] == 306
    assert final[final.source == "machine"].certificate.value_counts().to_dict() == {"round 1": 138}
    with pytest.raises(UserError, match="holds no estimate"):
        file.estimate()
