"""A team's own `LabelStudioMLBase` subclass. It is asked to predict, and never to train."""

import inspect
import logging
import threading
import traceback
from collections.abc import Mapping
from typing import Any

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import Meter, NoAnswer
from backend.suggesters.prediction import bare_task, first_prediction, read_prediction
from blind_policy.errors import UserError
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study

log = logging.getLogger(__name__)

# The `_wsgi.py` that label-studio-ml generates passes these to its own server, not to the class.
_SERVER_OPTIONS = {
    "model_dir",
    "redis_queue",
    "redis_host",
    "redis_port",
    "basic_auth_user",
    "basic_auth_pass",
}


class ModelClass:
    def __init__(self, model_class: type[Any], options: Mapping[str, Any], environment: Environment) -> None:
        if not callable(getattr(model_class, "predict", None)):
            raise UserError("model_class must be a LabelStudioMLBase subclass.")
        # Nothing says that the class is thread-safe, or that its hardware can take more.
        self.concurrency = environment.concurrency(1)
        self._class = model_class
        self._options = {name: value for name, value in options.items() if name not in _SERVER_OPTIONS}
        self._environment = environment
        self._models: dict[str, tuple[str, Any]] = {}
        self._building = threading.Lock()
        # `doctor` asks from outside the pool of workers.
        self._turns = threading.Semaphore(self.concurrency)

    def source(self, study: Study) -> Source:
        try:
            version = getattr(self._model(study), "model_version", None)
        except Exception as error:
            log.exception("%s could not be built", self._class.__name__)
            raise UserError(
                f"{self._class.__name__} could not be built ({type(error).__name__}); see the backend's log."
            ) from None
        return Source("class", f"{self._class.__name__}-{version}" if version else self._class.__name__)

    def probe(self, study: Study) -> None:
        try:
            self.source(study)
        except UserError:
            raise NoAnswer("model_raised") from None

    def answer(
        self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter, explained: bool = True
    ) -> Answer:
        if version.source != self.source(study):
            raise NoAnswer("other_model")
        try:
            with self._turns, meter(0) as used:
                reply = self._model(study).predict([bare_task(study, task)], context=None)
                used(0, 0)
            return read_prediction(version.form, task, first_prediction(reply))
        except NoAnswer:
            raise
        except Exception as error:
            # The message could quote a withheld answer, so only the place is logged.
            place = traceback.extract_tb(error.__traceback__)[-1]
            log.warning("predict raised %s at %s:%s", type(error).__name__, place.filename, place.lineno)
            raise NoAnswer("model_raised") from None

    def _model(self, study: Study) -> Any:
        with self._building:
            config, model = self._models.get(study.uid, (None, None))
            if config != study.label_config:
                model = self._class(
                    label_config=study.label_config, **self._arguments(study), **self._options
                )
                self._models[study.uid] = (study.label_config, model)
            return model

    def _arguments(self, study: Study) -> dict[str, str]:
        """label-studio-ml 2 builds its classes with the project, and version 1 with the way to its files."""
        if any("project_id" in inspect.signature(base.__init__).parameters for base in self._class.__mro__):  # type: ignore[misc]
            return {"project_id": str(study.project)}
        get = self._environment.get
        return {"hostname": get("LABEL_STUDIO_URL"), "access_token": get("LABEL_STUDIO_API_KEY")}
