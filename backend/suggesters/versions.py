"""Works a study's model version out: who answers, for which controls, and with what prompt."""

from backend.label_studio.label_config import UnsupportedConfig, read_config
from backend.suggesters.from_file import file_source
from backend.suggesters.prompt import system_prompt
from backend.suggesters.registry import abilities
from backend.suggesters.remote import remote_source
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.study import ModelVersion, Source, Study


def source_of(study: Study) -> Source | None:
    source = study.default_source
    if study.settings.source_file:
        return file_source(study)
    if study.settings.source_url:
        return remote_source(study)
    if source and abilities(source).prompted:
        source = Source(source.kind, study.settings.model or source.name)
    return source if source and source.name else None


def answerable(study: Study) -> Form:
    """The controls that the study's source is asked for."""
    reading = read_config(study.label_config)
    form = reading.form.narrowed(study.settings.rule.compared, abilities(source_of(study)).prompted)
    if not form.controls:
        raise UnsupportedConfig(
            "The label config has nothing to suggest with a language model, which gets no video, PDF or time "
            "series and marks nothing but text; set source_url to an ML backend that can."
        )
    return form


def config_notes(study: Study) -> list[str]:
    """What in the label config gets no suggestion, and what spoils blindness."""
    reading, form = read_config(study.label_config), answerable(study)
    prompted, notes = abilities(source_of(study)).prompted, []
    for control in (control for control in reading.form.controls if control not in form.controls):
        if prompted and not control.askable:
            why = "a language model cannot answer it"
        elif control.optional:
            why = "it is taken for a comment box; name it in compared_controls to count it"
        elif control.shown_when or control.follows:
            why = "it depends on a control that is left alone"
        else:
            why = (
                "it needs a model that takes audio or many images; name it in compared_controls to ask for it"
            )
        notes.append(f"The control {control.name!r} is left alone: {why}.")
    unread = (item for item in reading.form.inputs if prompted and item not in form.inputs)
    notes += [f"{item.kind.capitalize()} {item.name!r} is not given to a language model." for item in unread]
    return [*reading.left_alone, *notes, *reading.preselected]


def check_compared(study: Study) -> None:
    known = [control.name for control in answerable(study).controls]
    if unknown := [name for name in study.settings.rule.compared if name not in known]:
        raise UserError(
            f"compared_controls names {unknown[0]!r}, but the model answers only {', '.join(known)}."
        )


def model_version(study: Study) -> ModelVersion | None:
    source = source_of(study)
    try:
        form = answerable(study)
    except UnsupportedConfig:
        return None
    if source is None:
        return None
    if not abilities(source).prompted:
        return ModelVersion(source, "", form)
    instructions = "\n\n".join(filter(None, (study.guidelines, study.settings.instructions.strip())))
    return ModelVersion(source, system_prompt(form, instructions), form, study.settings.examples.strip())
