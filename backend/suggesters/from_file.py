"""Answers that were made elsewhere. They are put into the records when their file is taken."""

from msgspec.structs import replace

from backend.label_studio.payloads import TaskPayload
from backend.store import Store
from backend.suggesters import Meter, NoAnswer
from backend.suggesters.prediction import read_prediction
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study


class FromFile:
    concurrency = 4

    def __init__(self, store: Store) -> None:
        self._store = store

    def source(self, study: Study) -> Source:
        return file_source(study)

    def probe(self, study: Study) -> None:
        pass

    def answer(
        self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter, explained: bool = True
    ) -> Answer:
        """An edit of the label config starts a new version, which takes over the answers that still fit."""
        record = self._store.tasks.read(study.uid, [task.key]).tasks[task.key]
        for name, answer in record.answers.items():
            if (earlier := study.versions[name]).source == version.source:
                result = read_prediction(
                    version.form, task, {"result": earlier.form.items(answer.result)}
                ).result
                return replace(answer, result=result)
        raise NoAnswer("not_in_file", paid=True)


def file_source(study: Study) -> Source:
    """The setting holds a digest of the answers and then the file's name, which makes no difference."""
    return Source("file", "file", study.settings.source_file.partition(" ")[0])
