"""The dashboard's words: what each term and setting means, and its name for each command."""

import re
from typing import NamedTuple

from blind_policy.settings import describe

OPERATIONS = frozendict(
    certify="Open a round", handoff="Hand off", undo="Undo the handoff", prelabel="Answer all tasks ahead"
)
ACTIVITIES = frozendict(
    certify="Opening a round",
    prelabel="Answering ahead",
    compare="Comparison",
    improve="Search for a better prompt",
    adopt="Adoption",
    sample="Drawing the sample",
    mend="Asking for second labels",
    adjudicate="Conflicts",
)
CHOICES = frozendict(
    blind_sample="Suggestions, except on blind tasks",
    after_label="The model's label only after a disagreement",
    before_label="Suggestions on every task",
    ignored="Ignore them",
    unassisted="They were given without a suggestion",
    shown="With a suggestion",
    blind="Without a suggestion",
    json="JSON",
    slack="Slack message",
    on="On",
    off="Off",
)
FIGURES = frozendict(
    {
        "Blind agreement": "How often people who saw no suggestion gave the model's label.",
        "Shown agreement": "How often people who saw its suggestion did.",
        "Anchoring gap": "Shown minus blind: how far a suggestion pulls people.",
        "Accept rate": "How often a suggestion was simply kept.",
    }
)
HABITS = frozendict(
    rubber_stamping="Accepts suggestions far faster than they label blind tasks.",
    anchored="Agrees clearly more often when they see a suggestion.",
    unclear="Has too few labels to tell.",
    careful="Has a gap that is clearly under 15 points.",
)
SECTIONS = frozendict(
    {
        "By annotator": (
            "Accepts is the share of suggestions that were submitted untouched. The seconds are a typical "
            "blind label's, and a typical accepted one's."
        ),
        "By class": (
            "Recall is how much of a class the model finds. Precision is how often it is right when it "
            "names the class."
        ),
        "By control": "A control is one question of the label config.",
        "Further estimates": (
            "The gap within annotator compares each person only with themselves. Disagreements turned are "
            "those that a suggestion made into agreements. Kappa is agreement beyond chance, where 1 is "
            "perfect. A reveal shows the model's label after a disagreeing one."
        ),
        "Is the study sound?": (
            "The comparison is fair if people reach and skip blind and shown tasks alike. Those two sets "
            "are the study's arms."
        ),
        "The human ceiling": (
            "A model can hardly agree with people more often than they agree with each other. Alpha is "
            "agreement beyond chance, and the alt-test asks whether the model could stand in for an "
            "annotator."
        ),
        "What anchoring did to the dataset": (
            "The corrected share estimates what people would have given with no suggestion. Twins are "
            "tasks that show the same content."
        ),
        "The model's confidence": (
            "The model is well calibrated if it agrees with blind labels as often as its confidence says."
        ),
    }
)


class Named(NamedTuple):
    """`help` takes the place of the setting's own description, where that needs the manual."""

    name: str
    unit: str = ""
    help: str = ""


_SHARE = "share, such as 0.2 for 20%"
_LEVEL = "share, such as 0.9 for 90%"
_SETTINGS = frozendict(
    display=Named(
        "What annotators see", help="The mode. A blind task is one on which they see no suggestion."
    ),
    blind_rate=Named(
        "Blind tasks",
        _SHARE,
        "The share of tasks that get no suggestion. Raising it adds blind tasks, and lowering it takes "
        "none away.",
    ),
    minimum_blind_sample=Named("Fewest blind tasks", "tasks"),
    second_label_rate=Named(
        "Blind tasks labelled twice",
        _SHARE,
        "The share of unlabelled blind tasks that get a second person, to compare people with people.",
    ),
    earlier_labels=Named("Labels from before connecting"),
    instructions=Named("Instructions"),
    examples=Named("Examples"),
    model=Named("Model name"),
    source_url=Named("Another ML backend", "address"),
    source_file=Named("File of answers"),
    prepare_ahead=Named("Answers prepared ahead", "tasks"),
    input_price=Named("Price of prompts", "per million tokens"),
    output_price=Named("Price of replies", "per million tokens"),
    budget=Named("Budget", "in the prices' currency"),
    compared_controls=Named("Questions that are compared"),
    rating_tolerance=Named("Tolerance for ratings", "stars"),
    number_tolerance=Named("Tolerance for numbers", "in the number's own unit"),
    set_overlap=Named("Overlap of multiple choices", _LEVEL),
    span_overlap=Named("Overlap of spans", _LEVEL),
    box_overlap=Named("Overlap of boxes", _LEVEL),
    end_human_annotation_agreement=Named(
        "The bar for agreement",
        _LEVEL,
        "How often the model must agree with blind labels to be certified. A round is the test of that: an "
        "open one keeps its own bar, and raising the bar voids it.",
    ),
    confidence=Named("Confidence of a certificate", _LEVEL),
    max_error=Named("Most wrong machine labels", "share, such as 0.05 for 5%"),
    minimum_recall=Named("Least recall of each class", _LEVEL),
    protect=Named("Protected classes"),
    audit_rate=Named("Size of the audit", "share, such as 0.02 for 2%"),
    verify_visibility=Named("Tasks left after a handoff"),
    auto_handoff=Named("Hand off automatically"),
    notify_url=Named("Address for alerts", "address"),
    notify_format=Named("Format of alerts"),
    digest_every=Named("Digest after every", "labels"),
    gap_alert=Named("Gap that raises an alert", "share, such as 0.05 for 5 points"),
)
_COMMANDS = (
    (r"run `blind-policy doctor[^`]*--fix`", "apply the safe fixes on the Health page"),
    (r"run `blind-policy doctor[^`]*`", "see the Health page"),
    (r"run (?=`blind-policy (?:certify|handoff|connect))", "choose "),
    (r"`blind-policy certify[^`]*--partial`", "a partial round"),
    (r"`blind-policy certify[^`]*`", f"“{OPERATIONS['certify']}”"),
    (r"`blind-policy handoff[^`]*--undo[^`]*`", f"“{OPERATIONS['undo']}”"),
    (r"`blind-policy handoff[^`]*`", f"“{OPERATIONS['handoff']}”"),
    (r"`blind-policy connect[^`]*`", "“Connect a project”"),
    (r"`blind-policy set`", "the Settings page"),
    (r"`blind-policy serve`", "the backend"),
    (r"`blind-policy worker`", "a worker"),
    (r"add --new-study", "tick “Start a new study”"),
    (r"give as --url ", "give "),
)
# A bare key is recognised only where it could not be an ordinary word.
_KEYS = re.compile(rf"`({'|'.join(_SETTINGS)})`|\b({'|'.join(key for key in _SETTINGS if '_' in key)})\b")


def setting(key: str) -> Named:
    named = _SETTINGS.get(key) or Named(key.replace("_", " ").capitalize())
    return named._replace(help=named.help or describe(key))


def on_screen(sentence: str) -> str:
    """One of our own sentences, with the dashboard's buttons and names in place of commands and keys."""
    for command, words in _COMMANDS:

        def reworded(found: re.Match[str], words: str = words) -> str:
            opens = found.string[: found.start()].rstrip()[-1:] in ("", ".")
            return words[0].upper() + words[1:] if opens else words

        sentence = re.sub(command, reworded, sentence, flags=re.IGNORECASE)
    return _KEYS.sub(lambda found: f"“{_SETTINGS[found[1] or found[2]].name}”", sentence)
