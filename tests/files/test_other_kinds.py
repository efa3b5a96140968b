"""Geometry and unknown kinds of result, in an export, which has no label config."""

import pytest

from tests.files.made import case, label, prediction, task

POINTS = [[5, 5], [40, 5], [40, 33.33335]]
POLYGON = {"points": POINTS, "polygonlabels": ["dent", "rust"]}
ELLIPSE = {"x": 1, "y": 2, "radiusX": 3, "radiusY": 4}
PASSAGE = {"start": 0, "end": 1, "startOffset": 2, "endOffset": 9}
FRAME = {"frame": 1, "x": 1, "y": 2, "width": 3, "height": 4, "enabled": True}


def test_polygon_accepted_untouched_agrees(report):
    shown = report(case("polygon-accepted.json")).shown
    assert (shown.n, shown.agreement, shown.accept_rate) == (1, 1, 1)


@pytest.mark.parametrize(
    ("kind", "model", "change", "agree"),
    [
        ("polygonlabels", POLYGON, {"points": [[5.0, 4.999999999999999], [40, 5], [40, 33.333349999999]]}, 1),
        ("polygonlabels", POLYGON, {"polygonlabels": ["rust", "dent"]}, 1),
        ("polygonlabels", POLYGON, {"polygonlabels": ["dent"]}, 0),
        ("polygonlabels", POLYGON, {"points": [[5, 5.01], *POINTS[1:]]}, 1),
        ("polygonlabels", POLYGON, {"points": [[30, 5], *POINTS[1:]]}, 0),
        ("polygonlabels", POLYGON, {"points": POINTS[:2]}, 0),
        ("polygonlabels", {"points": POINTS}, {"polygonlabels": ["dent"]}, 0),
        ("ellipse", ELLIPSE, {"rotation": 0}, 1),
        ("ellipse", ELLIPSE, {"rotation": 30}, 0),
        ("keypoint", {"x": 1, "y": 2}, {"width": 0.27}, 1),
        ("rectangle", {"x": 1, "y": 2, "width": 3, "height": 4}, {"width": 7}, 0),
        ("labels", {"x": 1, "y": 2, "width": 3, "height": 4}, {"x": 9}, 0),
        ("labels", {"start": 1, "end": 3, "channel": 0}, {"end": 3.2}, 1),
        ("paragraphlabels", PASSAGE, {"start": "0", "end": "1", "text": "a quote"}, 1),
        ("hypertextlabels", PASSAGE, {"globalOffsets": {"start": 2, "end": 19}}, 1),
        ("timeserieslabels", {"start": 1.7e12, "end": 1.8e12}, {"instant": False}, 1),
        ("timeserieslabels", {"start": 1.7e12, "end": 1.8e12}, {"start": 1.76e12}, 0),
        ("timeserieslabels", {"start": "1 May", "end": "3 May"}, {"instant": False}, 1),
        ("timeserieslabels", {"start": "1 May", "end": "3 May"}, {"end": "4 May"}, 0),
        ("videorectangle", {"sequence": [FRAME]}, {"sequence": [FRAME | {"time": 0.04}], "duration": 9}, 1),
        ("brushlabels", {"rle": [1, 2]}, {"format": "rle"}, 1),
        ("unheard_of", {"text": "a"}, {"text": "b"}, 0),
    ],
)
def test_only_a_real_change_disagrees(report, kind, model, change, agree):
    answer, given = ([{"from_name": "c", "type": kind, "value": value}] for value in (model, model | change))
    shown = report([task([label(given, 2)], [prediction(answer, 1)])]).shown
    assert (shown.n, shown.agree) == (1, agree)


def polygon(points):
    return [{"from_name": "c", "type": "polygonlabels", "value": POLYGON | {"points": points}}]


@pytest.mark.parametrize("order", [[POINTS, POINTS, [], []], [[], [], POINTS, POINTS], [POINTS, []] * 2])
def test_copy_of_an_unreadable_region_disagrees_wherever_it_is_in_the_file(report, order):
    shown = report([task([label(polygon(x), 2)], [prediction(polygon(x), 1)]) for x in order]).shown
    assert (shown.n, shown.agree) == (4, 2)


def test_each_version_compares_a_control_as_the_kind_that_it_predicts(report):
    def box(kind, x):
        return [{"from_name": "c", "type": kind, "value": {"x": x, "y": 0, "width": 9, "height": 9}}]

    kinds = {"boxes": "rectanglelabels", "other": "unheard_of"}
    tasks = [
        task([label(box(kind, x), 1)], [prediction(box(kind, 0), 2, version)])
        for x in (0, 1, 50, 2)
        for version, kind in kinds.items()
    ]
    assert {v.model_version: v.blind.agree for v in report(tasks).versions} == {"boxes": 3, "other": 1}
