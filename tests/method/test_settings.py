import pytest

from blind_policy.errors import UserError
from blind_policy.settings import Settings, read_extra_params


def test_settings_are_read_from_typed_text():
    settings = Settings().changed({"blind_rate": "1", "minimum_blind_sample": "0", "instructions": "007"})
    assert (settings.blind_rate, settings.minimum_blind_sample, settings.instructions) == (1.0, 0, "007")


@pytest.mark.parametrize(
    "rate", ["0", "-0.1", "1.01", "20", "20%", "0,2", "nan", "inf", "", True, None, [0.2]]
)
def test_rate_outside_its_range_is_refused(rate):
    with pytest.raises(UserError, match="blind_rate must be a number above 0 and at most 1, not"):
        Settings().changed({"blind_rate": rate})


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ('{"blindrate": 0.2}', "no setting 'blindrate'; did you mean blind_rate"),
        ({"zzz": 1}, "the settings are display, blind_rate"),
        ({"display": "blind"}, "display must be blind_sample, after_label or before_label, not 'blind'"),
        ({"model": "dear"}, "model cannot be set in extra params"),
        ("display=after_label", "must be JSON"),
        ("[1]", "must be a JSON object"),
    ],
)
def test_bad_extra_params_name_their_cause(raw, message):
    with pytest.raises(UserError, match=message):
        read_extra_params(raw)


@pytest.mark.parametrize("raw", [None, "", " \n", "{}", {}, "null"])
def test_empty_extra_params_change_nothing(raw):
    assert read_extra_params(raw) == {}
