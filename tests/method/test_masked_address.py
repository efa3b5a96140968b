import pytest

from blind_policy.errors import UserError
from blind_policy.settings import SECRET, Settings

SAVED = "https://me:secret@old.example:8443/hook/T1?key=2"


@pytest.mark.parametrize("name", SECRET)
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("https://old.example:8443/...", SAVED),
        ("http://new.example/...", "http://me:secret@new.example/hook/T1?key=2"),
        ("https://you:other@new.example/...", "https://you:other@new.example/hook/T1?key=2"),
        ("https://new.example/other", "https://new.example/other"),
        ("", ""),
    ],
)
def test_mask_stands_for_what_it_hides(name, typed, meant):
    settings = Settings().changed({name: SAVED})
    assert settings.shown()[name] == "https://old.example:8443/..."
    assert getattr(settings.changed({name: typed}), name) == meant


@pytest.mark.parametrize(
    ("saved", "rest"), [("", "/..."), ("https://a.example/...", "/..."), (SAVED, "/.../x"), (SAVED, "/x/...")]
)
def test_mask_is_never_saved(saved, rest):
    with pytest.raises(UserError, match="give the whole address"):
        Settings(notify_url=saved).changed({"notify_url": f"https://new.example{rest}"})
