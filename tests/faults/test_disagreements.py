from msgspec.structs import replace

from backend.reporting.live import disagreements
from backend.store.backup import restore_backup
from tests.support import ROOT
from tests.support.stack import Stack, no_label_studio


def test_no_disagreement_is_listed_until_the_study_knows_its_twins(tmp_path):
    with Stack(tmp_path, no_label_studio(), serve=False) as stack:
        store = stack.store
        uid = restore_backup(store, ROOT / "tests/stored/format-1-backup.gz").uid
        assert not store.studies.get(uid).knows_twins and disagreements(store, uid) == []
        store.studies.update(uid, lambda study: replace(study, matched=True))
        assert disagreements(store, uid)
