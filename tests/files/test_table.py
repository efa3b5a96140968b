import csv
import io
import json
import subprocess

import pytest

from backend.datasets.labelled_table import read_labelled
from backend.datasets.reading import report_file
from backend.formats import render
from blind_policy.errors import UserError
from tests.files.made import CASES
from tests.support.stack import BIN

HEADER = ["item", "annotator", "condition", "human_label", "model_label"]
PAIRS = [("None", "None"), ("NA", "None"), ("007", "7"), ("007", "007"), ("a, b; c", "a, b; c"), ("NA", "NA")]
ROWS = [[f"{arm}{n}", "p", arm, *pair] for arm in ("blind", "shown") for n, pair in enumerate(PAIRS)]


def text(rows, header=HEADER, **dialect):
    output = io.StringIO()
    csv.writer(output, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return output.getvalue()


@pytest.fixture
def report(tmp_path):
    def read(content, encoding="utf-8"):
        (tmp_path / "study.csv").write_bytes(content.encode(encoding))
        return report_file(tmp_path / "study.csv")

    return read


def test_labels_stay_as_typed(report):
    found = report(text(ROWS))
    assert (found.blind.n, found.blind.agree, found.excluded) == (6, 4, {})
    assert {share.label for share in found.shares} == {"None", "NA", "007", "7", "a, b; c"}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + text(ROWS, lineterminator="\r\n"),
        text(ROWS, delimiter=";"),
        "sep=;\n" + text(ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
        text(ROWS, delimiter="\t"),
        text(
            [[a, b, f" {c.upper()} ", *d] for a, b, c, *d in ROWS],
            [" Item", "ANNOTATOR", "Condition ", "Human Label", "model-label"],
        ),
        "Study of May,,,,\n,,,,\n" + text([[], *ROWS[:3], [""] * 5, *ROWS[3:], []]),
        "# Study of May\n" + text(ROWS),
        text([["x", *row[::-1], ""] for row in ROWS], ["note", *HEADER[::-1], ""]),
    ],
    ids=["bom", "semicolons", "quoted", "tabs", "case", "title", "comment", "order"],
)
def test_table_saved_by_a_spreadsheet_gives_the_same_report(report, saved):
    assert report(saved) == report(text(ROWS))


def test_gaps_and_repeats_are_excluded_by_name(report):
    rows = [["1", "p", "blind", "", "a"], ["2", "p", "blind", "a", ""], *[["3", "p", "blind", "a", "a"]] * 2]
    assert report(text(rows)).excluded == {"no_human_label": 1, "no_model_answer": 1, "repeat_label": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text([["1", "p", "control", "a", "a"]]), "Line 2: the condition must be blind or shown"),
        (text([["1", "p", "blind", "Yes", "yes"]]), "differ only in letter case"),
        (text([["1", "p", "blind", "yes", "yes."]]), "the label 'yes.' and line 2 has 'yes'"),
        (text([["1", "p", "blind", "a b", "a\tb"]]), "spell them alike"),
        (text([[1, name, "blind", "a", "a"] for name in ("Ann", "ann")]), "Line 3 has the annotator 'ann'"),
        (text([[*ROWS[0], name] for name in "mM"], [*HEADER, "Model version"]), "Line 3 has the version 'M'"),
        ("```csv\n" + text(ROWS) + "```", "Markdown code fence"),
        (text([["", "p", "blind", "a", "a"]]), "Line 2: the item is empty"),
        (text(ROWS) + "9,p,bli", "Line 14 has 3 cells.*truncated"),
        (text(ROWS) + '9,p,blind,a,"b', "not valid CSV"),
        (text([], HEADER[:4]), "lacks model_label"),
        (text([]), "no rows"),
    ],
    ids=lambda value: value[:12],
)
def test_ambiguous_table_names_the_cause(report, content, message):
    with pytest.raises(UserError, match=message):
        report(content)


def test_other_encoding_names_the_way_out(report):
    with pytest.raises(UserError, match="CSV UTF-8"):
        report(text([["1", "p", "blind", "é", "é"]]), "cp1252")


def test_hostile_text_stays_text_in_every_format(report):
    label = "=1+1 <img src=x onerror=alert(1)> [a](b) | \x1b[2J"
    found = report(text([[n, "<b>ann@example.com", "blind", label, label] for n in range(6)]))
    assert "<img" not in render(found, "html") and "&lt;img src=x" in render(found, "html")
    assert r"\<img src=x onerror=alert(1)\> \[a\](b) \|" in render(found, "markdown")
    assert "example.com" not in render(found, "markdown") and "\x1b" not in render(found, "text")
    assert dict(csv.reader(io.StringIO(render(found, "csv"))))["shares.0.label"] == "'" + label


def test_command_needs_no_redis(tmp_path):
    (tmp_path / "study.csv").write_text(text(ROWS))
    command = [BIN / "blind-policy", "report", tmp_path / "study.csv", "--format", "json"]
    done = subprocess.run(command, env={"BLIND_POLICY_HOME": str(tmp_path)}, capture_output=True, check=True)
    assert json.loads(done.stdout)["handoff"]["status"] == "not_started" and not (tmp_path / "redis").exists()


@pytest.mark.parametrize("labels", ["1.0,1", "A,\uff21"])
def test_two_spellings_of_what_may_be_one_label_are_refused(labels, tmp_path):
    (tmp_path / "t.csv").write_text(f"item,annotator,condition,human_label,model_label\n1,a,blind,{labels}\n")
    with pytest.raises(UserError, match="spell them alike"):
        report_file(tmp_path / "t.csv")


def test_one_label_scores_each_model_version(report):
    table = (CASES / "two-models.csv").read_text()
    for content, excluded in ((table, {}), (table + "1,ann,blind,no,no,small\n", {"repeat_label": 1})):
        found = report(content)
        figures = {
            version.model_version: (version.blind.n, version.blind.agree) for version in found.versions
        }
        assert (figures, found.excluded, found.tasks) == ({"small": (1, 0), "large": (1, 1)}, excluded, 1)


def test_item_is_one_however_its_number_is_written(report):
    found = report(text([[item, "p", "blind", "a", "a"] for item in ("1", "1.0", "\uff11", "aB", "Ab")]))
    assert (found.tasks, found.excluded) == (3, {"repeat_label": 2})


def test_annotator_is_one_however_an_accent_is_encoded(report):
    rows = [[1, name, "blind", "a", "a"] for name in ("Zo\u00e9", "Zoe\u0301")]
    assert report(text(rows)).excluded == {"repeat_label": 1}


def test_label_is_one_however_an_accent_is_encoded(report):
    table = text([[1, "p", "blind", "caf\u00e9", "cafe\u0301"]])
    assert report(table).blind.agree == 1
    (case,), (truth,) = read_labelled(io.BytesIO(table.encode()))
    assert case.classes == truth == {"caf\u00e9"}


def test_row_of_totals_is_no_label_to_replay():
    with pytest.raises(UserError, match="Line 3 is a row of totals"):
        read_labelled(io.BytesIO(b"human_label,model_label,confidence\nTotal,Total,0.5\nTotal,,0.5"))


def test_rows_of_an_item_may_lie_anywhere(report):
    given = [("ann", "a"), ("bo", "b"), ("ann", "b")]
    rows = [[item, person, "blind", label, "a"] for person, label in given for item in range(12)]
    found = report(text(rows))
    assert (found.tasks, found.blind.n, found.blind.agree) == (12, 24, 12)
    assert found.excluded == {"repeat_label": 12}
    assert report(text(sorted(rows, key=lambda row: row[0]))) == found
