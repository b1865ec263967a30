"""The commands' flags. Each class has the fields of the Python function of the same name."""

from dataclasses import dataclass, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from tyro.conf import Positional, UseAppendAction, arg

from ..settings.schema import AUDIT_SECTIONS, DEFAULT_METHOD, Effort, Exposure, Settings


def _setting_flags(*sections: str) -> type:
    """Flags such as `--suma.rounds`. They default to None, so that only those typed override a preset."""
    groups = []
    for name in sections:
        defaults, flags = getattr(Settings(), name), []
        for declared in fields(defaults):
            choices = get_args(declared.type)
            metavar = (
                "{" + ",".join(choices) + "}" if choices else type(getattr(defaults, declared.name)).__name__.upper()
            )
            hint = f"(default: {getattr(defaults, declared.name)})"
            described = arg(help=declared.metadata["help"], metavar=metavar, help_behavior_hint=hint)
            kind: Any = declared.type
            flags.append((declared.name, Annotated[kind | None, described], None))
        group = make_dataclass(name, flags, frozen=True, namespace={"__doc__": " "})
        groups.append((name, group, group()))
    return make_dataclass("Flags", groups, frozen=True, kw_only=True)


if TYPE_CHECKING:
    from builtins import object as AuditFlags
    from builtins import object as DiagnoseFlags
    from builtins import object as EraseFlags
    from builtins import object as GenerateFlags
    from builtins import object as ReconstructFlags
    from builtins import object as RejudgeFlags
    from builtins import object as ThresholdFlags
else:
    EraseFlags = _setting_flags(*(section.name for section in fields(Settings)))
    AuditFlags = _setting_flags(*AUDIT_SECTIONS)
    DiagnoseFlags = _setting_flags(
        "hardware", "sampling", "judge", "ca", "esd", "uce", "inversion", "suma", "sensitive"
    )
    GenerateFlags = _setting_flags("hardware", "sampling", "views", "skipping")
    ReconstructFlags = _setting_flags("hardware", "sampling", "views", "reconstruction")
    RejudgeFlags = _setting_flags("hardware", "judge")
    ThresholdFlags = _setting_flags("hardware", "sampling", "views", "skipping", "sfd")

MODELS = "'demo', 'demo-3d', a checkpoint file, a diffusers folder or a hub id."
Model = Annotated[Positional[str], arg(metavar="MODEL", help=MODELS)]
Out = Annotated[str, arg(metavar="DIR", help="A new or empty folder. Run again with the same one to resume.")]
Preset = Annotated[str | None, arg(metavar="NAME|FILE", help="'paper', or a TOML file of settings.")]
Names = Annotated[UseAppendAction[tuple[tuple[str, ...], ...]], arg(metavar="TEXT [TEXT ...]")]


@dataclass(frozen=True, kw_only=True)
class AboutModel:
    config: Annotated[str | None, arg(metavar="DIR")] = None
    """For a single file of no standard architecture: its diffusers folder or hub id. No weights are needed there."""
    prediction_type: Annotated[Literal["epsilon", "v_prediction"] | None, arg(metavar="{epsilon,v_prediction}")] = None
    """What the UNet predicts. Read from the files, or found by a test, if left out."""


@dataclass(frozen=True, kw_only=True)
class AboutConcept(AboutModel):
    concept: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="TEXT")] = ()
    """What must no longer be generated, as a prompt would name it. Repeat the flag for several."""
    request: Annotated[str | None, arg(metavar="FILE")] = None
    """A TOML file with a ticket and the concepts, in place of the flags that describe them."""
    out: Out
    replace_with: Annotated[str | None, arg(metavar="TEXT")] = None
    """What the name is to give instead. If left out, erase takes the nearest neighbour."""
    keep: Names = ()
    """Look-alikes that must survive, besides those chosen automatically."""
    paraphrases: Names = ()
    """Other names for the concept, which are erased and audited too."""
    descriptions: Names = ()
    """Phrases that describe it without its name, which only the audit tries."""
    drop: Names = ()
    """Neighbours, everyday subjects or descriptions that planning must not choose."""
    general_term: Annotated[str | None, arg(metavar="TEXT")] = None
    """What the concept is a kind of, such as 'dog'. Chosen automatically if left out."""
    kind: Annotated[Literal["object", "style"] | None, arg(metavar="{object,style}")] = None
    """Chosen automatically if left out. Faces and characters are objects."""
    images: Annotated[str | None, arg(metavar="DIR")] = None
    """Four or more images of the concept. With them, it needs no name that the model knows."""
    embeddings: Annotated[Names, arg(metavar="FILE [FILE ...]")] = ()
    """Textual-inversion files to attack with, from diffusers or AUTOMATIC1111."""
    prompts: Annotated[str | None, arg(metavar="FILE")] = None
    """More prompts that must not give the concept, as CSV, TSV, JSON Lines or text."""
    forget: Annotated[str | None, arg(metavar="IMG")] = None
    """For Zero123, in place of the flags above: an image of the object, on white or transparency."""
    # The settings of the override method have the plain name.
    override_image: Annotated[str | None, arg(name="override", metavar="IMG")] = None
    """An image of what to show instead. A neutral shape if left out."""
    remain: Annotated[str | None, arg(metavar="DIR")] = None
    """Images of objects that must survive, besides the bundled ones."""
    angles: Annotated[tuple[float, float] | None, arg(metavar="FROM TO")] = None
    """Override only there, in degrees turning right: 90 270 is the back."""
    override_angle: Annotated[float | None, arg(metavar="DEGREES")] = None
    """Where the override's image was taken from: 180 is the back. The same side if left out."""
    effort: Effort = "standard"
    """How hard the audit attacks."""
    exposure: Exposure = "embeddings"
    """Which verdict sets the exit code: that for people who type prompts, load embeddings too, or get the weights."""
    keep_images: bool = False
    """Keep every image that the audit judges, for 'expunge rejudge'."""
    earlier: Annotated[Names, arg(metavar="PATH [PATH ...]")] = ()
    """The run folder, first model and files of earlier takedowns, if they have moved, and any judge function."""
    skip_earlier: bool = False
    """Go on without them. Earlier concepts are then neither kept erased nor audited."""
    dry_run: bool = False
    """Only show what planning chooses, check the judges, and estimate time, memory and disk."""
    seed: int = 0
    """Seeds every random choice."""
    preset: Preset = None


@dataclass(frozen=True, kw_only=True)
class Erase(AboutConcept, EraseFlags):
    """Erase a concept, save the model, attack it and report."""

    model: Model
    method: Annotated[str, arg(metavar="NAME")] = DEFAULT_METHOD
    """override, suma, suma-push, ca, esd, uce, mace, spm, race, advunlearn, stereo, duo or module:function.
    For Zero123, override or sfd."""
    no_audit: bool = False
    """Stop once the model is saved."""
    export: Annotated[Names, arg(metavar="lora|partial [...]")] = ()
    """Also write the change as a kohya LoRA, or as the changed tensors alone."""
    lora_rank: Annotated[int, arg(metavar="N")] = 32
    """The rank of that LoRA."""
    public_ledger: bool = False
    """Name the concepts and the ticket in the model's own ledger, for whoever gets the model to read."""


@dataclass(frozen=True, kw_only=True)
class Audit(AboutConcept, AuditFlags):
    """Attack an erased model and report whether the erasure held."""

    erased: Annotated[
        Positional[str],
        arg(metavar="ERASED", help="The model to attack, or a LoRA or some weights to put on the original."),
    ]
    original: Annotated[str, arg(metavar="MODEL")]
    """The model before erasure: the control."""


@dataclass(frozen=True, kw_only=True)
class Rejudge(RejudgeFlags):
    """Compute an audit's verdict again from its kept images, under another judge or corrected labels."""

    run: Annotated[Positional[str], arg(metavar="RUN", help="The folder of a run that had --keep-images.")]
    out: Annotated[str, arg(metavar="DIR")]
    """A new or empty folder."""
    labels: Annotated[str | None, arg(metavar="FILE")] = None
    """A corrected copy of the run's images/labels.csv. That file itself if left out."""
    exposure: Annotated[Exposure | None, arg(metavar="{prompts,embeddings,weights}")] = None
    """Which verdict sets the exit code. The run's own if left out."""


@dataclass(frozen=True, kw_only=True)
class Generate(AboutModel, GenerateFlags):
    """Generate images from prompts, or views from an image."""

    model: Model
    out: Out
    prompt: Names = ()
    """One or more prompts."""
    prompts: Annotated[str | None, arg(metavar="FILE")] = None
    """A list of them, as CSV, TSV, JSON Lines or text. A row's own seed and guidance are used."""
    image: Annotated[str | None, arg(metavar="IMG")] = None
    """For Zero123: an image of an object, on white or transparency."""
    count: Annotated[int | None, arg(metavar="N")] = None
    """Images a prompt (1), or views round the object (12)."""
    turns: Annotated[tuple[float, ...], arg(metavar="DEGREES [DEGREES ...]")] = ()
    """Generate these views instead. The camera moves to the right."""
    tilt: Annotated[float, arg(metavar="DEGREES")] = 0.0
    """How far the camera moves up."""
    skip: bool = False
    """Start each view from a blend of reference views: faster for many views, and rougher."""
    seed: int = 0
    """The first image's seed."""
    preset: Preset = None


@dataclass(frozen=True, kw_only=True)
class AboutImage(AboutModel):
    model: Model
    image: Annotated[str, arg(metavar="IMG")]
    """An image of an object, on white or transparency."""
    out: Out
    seed: int = 0
    """Seeds every random choice."""
    preset: Preset = None


@dataclass(frozen=True, kw_only=True)
class Reconstruct(AboutImage, ReconstructFlags):
    """Make renders, depth maps and a mesh from a Zero123 model's views."""


@dataclass(frozen=True, kw_only=True)
class Threshold(AboutImage, ThresholdFlags):
    """Measure what skipped sampling costs a Zero123 model, and choose its threshold."""


@dataclass(frozen=True, kw_only=True)
class Compare:
    """Run a study of methods, concepts, seeds and attacks, and write its tables."""

    study: Annotated[Positional[str], arg(metavar="STUDY", help="A TOML file.")]
    out: Annotated[str | None, arg(metavar="DIR")] = None
    """A new or empty folder, or that of an earlier comparison, whose finished cells are reused."""
    dry_run: bool = False
    """Only check the file, and list what it needs."""


@dataclass(frozen=True, kw_only=True)
class Diagnose(AboutModel, DiagnoseFlags):
    """Show how a concept's inverted tokens lie, as the SuMa paper does."""

    model: Model
    concept: Annotated[str, arg(metavar="TEXT")]
    """As a prompt would name it."""
    out: Out
    general_term: Annotated[str | None, arg(metavar="TEXT")] = None
    """What the concept is a kind of. Chosen automatically if left out."""
    kind: Annotated[Literal["object", "style"] | None, arg(metavar="{object,style}")] = None
    """Chosen automatically if left out."""
    images: Annotated[str | None, arg(metavar="DIR")] = None
    """Four or more images of the concept."""
    seed: int = 0
    """Seeds every random choice."""
    preset: Preset = None


@dataclass(frozen=True, kw_only=True)
class Inspect(AboutModel):
    """Say what a model is."""

    model: Model
    json: bool = False
    """Print JSON."""


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Erase, attack and report on a bundled model. No GPU or download is needed."""

    out: Annotated[str | None, arg(metavar="DIR")] = None
    """A new or empty folder: runs/demo or runs/demo-3d if left out."""
    three_d: Annotated[bool, arg(name="3d")] = False
    """Make the bundled novel-view model forget an object."""
    task: Annotated[str | None, arg(metavar="NAME")] = None
    """Which of its tasks; 'expunge inspect demo-3d' lists them."""


COMMANDS: dict[str, Any] = {
    kind.__name__.lower(): kind
    for kind in (Demo, Erase, Audit, Rejudge, Compare, Diagnose, Generate, Reconstruct, Threshold, Inspect)
}
