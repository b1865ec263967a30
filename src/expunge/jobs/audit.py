"""`expunge audit`: attack an erased model and report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import processes
from ..errors import InputError
from ..evaluation.result import check_exposure
from ..inputs.concept import Kind
from ..models.opening import Prediction, open_model
from ..runs import reports
from ..runs.commands import commands_for
from ..runs.entries import audited_in, erased_elsewhere
from ..runs.estimates import estimate
from ..runs.folder import RECORD, check_folder
from ..runs.history import recall
from ..runs.reports import Audit, AuditResult
from ..runs.requests import checked_request, identity_of, offered_paths
from ..runs.run import Job, open_run
from ..runs.takedowns import JUDGE_KEYS, Records
from ..settings.layers import Changes, Choices, resolve
from ..settings.schema import AUDIT_SECTIONS, Effort, Exposure


@processes.together()
def audit(
    erased: str | Path,
    *,
    original: str | Path,
    out: str | Path,
    concept: str | Sequence[str] = (),
    request: str | Path | None = None,
    replace_with: str | None = None,
    keep: Sequence[str] = (),
    paraphrases: Sequence[str] = (),
    descriptions: Sequence[str] = (),
    drop: Sequence[str] = (),
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Path | None = None,
    embeddings: Sequence[str | Path] = (),
    prompts: str | Path | None = None,
    forget: str | Path | None = None,
    override: str | Path | None = None,
    remain: str | Path | None = None,
    angles: Sequence[float] | None = None,
    override_angle: float | None = None,
    effort: Effort = "standard",
    exposure: Exposure = "embeddings",
    keep_images: bool = False,
    seed: int = 0,
    earlier: Sequence[str | Path] = (),
    skip_earlier: bool = False,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    dry_run: bool = False,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> AuditResult:
    """Attack a saved model, and write a report. With no concept, those in its ledger are audited.

    Args:
        erased: The model to attack, or a LoRA or some weights to put on top of the original.
        original: The model before the erasure, which is the control.
        out: A new or empty folder. Called again with the same one, it resumes.
        concept: What must no longer be generated, as a prompt would name it. Give a list for several.
        request: A TOML file with a ticket and the concepts, in place of the arguments that describe them.
        replace_with: What the name is meant to give now, which the audit then checks.
        keep: Look-alikes that must survive, besides those chosen automatically.
        paraphrases: Other names for the concept.
        descriptions: Phrases that describe it without its name, which only the audit tries.
        drop: Neighbours, everyday subjects or descriptions that planning must not choose.
        general_term: What the concept is a kind of, such as "dog".
        kind: "object" or "style".
        images: A folder of four or more images of the concept.
        embeddings: Textual-inversion files to attack with.
        prompts: A file of more prompts that must not give the concept.
        forget: For Zero123, in place of the above: an image of the object, on white or transparency.
        override: An image of what to show instead.
        remain: A folder of objects that must survive.
        angles: Override only between these two, in degrees turning right.
        override_angle: Where the override's image was taken from.
        effort: "quick", "standard" or "thorough", which scales the audit.
        exposure: Whose verdict counts: that of people with "prompts", with "embeddings" too, or with the "weights".
        keep_images: Keep every image that the audit judges, for `rejudge`.
        seed: Seeds every random choice.
        earlier: The run folder, first model, files and judge functions of earlier takedowns, if they have moved.
        skip_earlier: Go on without them.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
        dry_run: Only plan, check the judges and estimate the cost. Nothing is written.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"audit": {"attack_line": 0.1}}`.
    """
    before = open_model(original, config, prediction_type, settings)
    after = open_model(erased, None, prediction_type, settings, before)
    if after.family != before.family:
        raise InputError(f"{after.name} and {before.name} are models of different families, so they cannot be compared")
    check_exposure(exposure, before.medium == "text")
    options: dict[str, Any] = {
        "concept": concept,
        "request": request,
        "replace_with": replace_with,
        "keep": keep,
        "paraphrases": paraphrases,
        "descriptions": descriptions,
        "drop": drop,
        "general_term": general_term,
        "kind": kind,
        "images": images,
        "embeddings": embeddings,
        "prompts": prompts,
        "forget": forget,
        "override": override,
        "remain": remain,
        "angles": angles,
        "override_angle": override_angle,
    }
    choices, chosen = Choices(preset, settings, effort), resolve(before.home, preset, settings, effort, before.family)
    ledgered = next((each for each in (after, before) if each.ledger() and not skip_earlier), None)
    asked = checked_request(before, options, chosen, optional=ledgered is not None)
    identity = {
        "job": "audit",
        "erased": after.sha256,
        **identity_of(before, asked, seed),
        "skip_earlier": skip_earlier,
    }

    offered = offered_paths(earlier, chosen)
    own_judge = not set(choices.asked().get("judge", ())).isdisjoint(JUDGE_KEYS)
    listing = ledgered if ledgered and not asked.concepts else before
    history = recall(Records(listing, offered), asked, skip_earlier, own_judge and not asked.concepts, before)
    # The audited model may have had other takedowns than the original.
    records = Records(after, offered)
    takedowns = records.takedowns()
    history = replace(history, barred=[*history.barred, *erased_elsewhere(takedowns, asked, records)])
    asked = audited_in(takedowns, asked, records, own_judge or skip_earlier)

    inputs = [after.path, *asked.files, *history.files]
    if dry_run:
        folder = check_folder(out, [before.path, *inputs], RECORD)
        cost = estimate(before, asked, history, chosen, None, True, seed)
        return AuditResult("inconclusive", (), {}, folder / reports.PAGE, folder / reports.RECORD, cost)
    with open_run(out, Job(identity, before, choices, AUDIT_SECTIONS, inputs)) as run:
        options |= {"earlier": earlier, "skip_earlier": skip_earlier, "config": config, "preset": preset}
        commands = commands_for(before.name, after.name, options | {"prediction_type": prediction_type}, settings, out)
        job = Audit(run, before, after, history, effort, AUDIT_SECTIONS, commands, exposure, keep_images)
        return job.stored() or job.carry_out(history.cases(asked, before, run, seed), seed, asked.ticket)
