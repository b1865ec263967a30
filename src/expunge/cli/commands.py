"""The commands' flags. Each class has the fields of the Python function of the same name."""

from dataclasses import dataclass, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from tyro.conf import Positional, UseAppendAction, arg

from ..settings.schema import AUDIT_SECTIONS, DEFAULT_METHOD, Effort, Settings


def _setting_flags(*sections: str) -> type:
    """Flags such as `--suma.rounds`. They default to None, so that only those typed override a preset."""
    groups = []
    for name in sections:
        defaults, flags = getattr(Settings(), name), []
        for declared in fields(defaults):
            choices = get_args(declared.type)
            metavar = "{" + ",".join(choices) + "}" if choices else type(declared.default).__name__.upper()
            hint = f"(default: {getattr(defaults, declared.name)})"
            described = arg(help=declared.metadata["help"], metavar=metavar, help_behavior_hint=hint)
            kind: Any = declared.type
            flags.append((declared.name, Annotated[kind | None, described], None))
        group = make_dataclass(name, flags, frozen=True, namespace={"__doc__": " "})
        groups.append((name, group, group()))
    return make_dataclass("Flags", groups, frozen=True, kw_only=True)


if TYPE_CHECKING:
    from builtins import object as AuditFlags
    from builtins import object as DrawFlags
    from builtins import object as EraseFlags
else:
    EraseFlags = _setting_flags(*(section.name for section in fields(Settings)))
    AuditFlags = _setting_flags(*AUDIT_SECTIONS)
    DrawFlags = _setting_flags("hardware", "sampling")

Model = Annotated[Positional[str], arg(metavar="MODEL", help="'demo', a diffusers folder or a hub id.")]
Out = Annotated[str, arg(metavar="DIR", help="A new or empty folder. Run again with the same one to resume.")]
Preset = Annotated[str | None, arg(metavar="NAME|FILE", help="'paper', or a TOML file of settings.")]
Names = Annotated[UseAppendAction[tuple[tuple[str, ...], ...]], arg(metavar="TEXT [TEXT ...]")]


@dataclass(frozen=True, kw_only=True)
class AboutConcept:
    concept: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="TEXT")]
    """What must no longer be drawn, as a prompt would name it. Repeat the flag for several."""
    out: Out
    keep: Names = ()
    """Look-alikes that must survive, besides those chosen automatically."""
    paraphrases: Names = ()
    """Other names for the concept, which are erased and audited too."""
    general_term: Annotated[str | None, arg(metavar="TEXT")] = None
    """What the concept is a kind of, such as 'dog'. Chosen automatically if left out."""
    kind: Annotated[Literal["object", "style"] | None, arg(metavar="{object,style}")] = None
    """Chosen automatically if left out. Faces and characters are objects."""
    images: Annotated[str | None, arg(metavar="DIR")] = None
    """Four or more pictures of the concept. With them, it needs no name that the model knows."""
    embeddings: Annotated[Names, arg(metavar="FILE [FILE ...]")] = ()
    """Textual-inversion files to attack with, from diffusers or AUTOMATIC1111."""
    effort: Effort = "standard"
    """How hard the audit attacks."""
    seed: int = 0
    """Seeds every random choice."""
    preset: Preset = None


@dataclass(frozen=True, kw_only=True)
class Erase(AboutConcept, EraseFlags):
    """Erase a concept, save the model, attack it and report."""

    model: Model
    replace_with: Annotated[str | None, arg(metavar="TEXT")] = None
    """What to draw instead. The nearest neighbour if left out."""
    method: Annotated[str, arg(metavar="NAME")] = DEFAULT_METHOD
    """override, suma or ca."""
    no_audit: bool = False
    """Stop once the model is saved."""


@dataclass(frozen=True, kw_only=True)
class Audit(AboutConcept, AuditFlags):
    """Attack an erased model and report whether the erasure held."""

    erased: Annotated[Positional[str], arg(metavar="ERASED", help="The model to attack.")]
    original: Annotated[str, arg(metavar="MODEL")]
    """The model before erasure: the control."""


@dataclass(frozen=True, kw_only=True)
class Generate(DrawFlags):
    """Draw pictures."""

    model: Model
    prompt: Names
    """One or more prompts."""
    out: Out
    count: int = 1
    """Pictures a prompt."""
    seed: int = 0
    """The first picture's seed."""
    preset: Preset = None


@dataclass(frozen=True, kw_only=True)
class Inspect:
    """Say what a model is."""

    model: Model
    json: bool = False
    """Print JSON."""


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Erase, attack and report on the bundled model. No GPU or download is needed."""

    out: Out = "runs/demo"


COMMANDS = {"demo": Demo, "erase": Erase, "audit": Audit, "generate": Generate, "inspect": Inspect}
