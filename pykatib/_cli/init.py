"""`katib init`."""

import os
import re
import shlex
import shutil
from collections.abc import Collection
from pathlib import Path

from katib_api.files.documents import UnreadableFile, parse_documents
from katib_api.validation import check_experiment
from pykatib._analysis.code_files import files_run_by
from pykatib._analysis.config_files import with_config_files
from pykatib._analysis.training_loop import reports_a_curve, saves_checkpoints, syntax_of
from pykatib._display.terminal import print_data, stderr, text, warn
from pykatib._draft.command import template_of
from pykatib._draft.template import Template
from pykatib._draft.writer import SCHEMA_NAME, draft_text, schema_file
from pykatib._errors import BadInput

_STDOUT = Path("-")
_MOST_REASONS = 8


def write_draft(
    command: list[str],
    path: Path,
    *,
    name: str | None,
    minimize: str | None,
    maximize: str | None,
    force: bool,
    switches: Collection[str] = (),
) -> None:
    if minimize and maximize:
        raise BadInput("give --minimize or --maximize, and add any other objective to the file.")
    template, metric = template_of(command, switches), maximize or minimize or "loss"
    is_file = path != _STDOUT
    is_elsewhere = path.absolute().parent.resolve() != Path.cwd()
    code = syntax_of(files_run_by(template.words, Path.cwd()))
    has_curve, has_checkpoints = reports_a_curve(code, metric), saves_checkpoints(code)
    content = draft_text(
        template,
        name=name or re.sub(r"[^a-z0-9]+", "-", template.program.lower())[:40].strip("-") or "tune",
        direction="maximize" if maximize else "minimize",
        metric=metric,
        file=path.name if is_file else "FILE",
        # A copy beside the file outlives this installation, and serves colleagues too.
        schema=f"./{SCHEMA_NAME}" if is_file else schema_file().resolve().as_uri(),
        folder=os.path.relpath(Path.cwd(), path.absolute().parent.resolve())
        if is_elsewhere
        else None,
        has_curve=has_curve,
        has_checkpoints=has_checkpoints,
    )
    _check(content, path)
    for file in template.files:
        if file.secret:
            warn(
                f"{file.secret} in {file.path} looks like a secret, so the draft has no copy "
                "of that file. `katib run` reads it. For a cluster, take it out and draft again."
            )
    for flag in template.secrets:
        warn(
            f"{flag} looks like a secret, and the draft has its value. Draft again without it, and "
            "have the trainer take it from the environment that `katib run` is started in."
        )
    if not is_file:
        print_data(content)
        return
    _write(path, content, force=force)
    schema = path.with_name(SCHEMA_NAME)
    if not os.path.lexists(schema):
        shutil.copyfile(schema_file(), schema)
    _describe(template, path, metric, _stopping_advice(metric, has_curve, has_checkpoints))


def _stopping_advice(metric: str, has_curve: bool, has_checkpoints: bool) -> str:
    if not has_curve:
        return f"If it prints {metric} after each epoch, switch on earlyStopping in the file."
    pausing = " To pause them instead, see resumable in the file." if has_checkpoints else ""
    return f"Trials that fall behind are stopped early.{pausing}"


def _check(content: str, path: Path) -> None:
    try:
        (document,) = parse_documents(content, path, "an Experiment")
    except UnreadableFile as error:
        raise BadInput(f"this makes no valid Experiment: {error}") from error
    experiment, _ = with_config_files(document.content, path.parent)
    if errors := check_experiment(experiment).errors:
        raise BadInput("\n".join(["this makes no valid Experiment:", *map(str, errors)]))


def _write(path: Path, content: str, *, force: bool) -> None:
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(content)
    except FileExistsError:
        fix = "Name another file with -o, or replace it with --force."
        raise BadInput(f"{path} exists. {fix}") from None
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}. Name another with -o.") from error


def _describe(template: Template, path: Path, metric: str, advice: str) -> None:
    lines = [f"Wrote {path}. It tries:"]
    for tuned in template.tuned:
        space = tuned.guess.space
        listed = (value or "left out" for value in space.get("list", ()))
        tried = ", ".join(listed) or f"{space['min']} to {space['max']}"
        lines.append(f"  {tuned.name}: {tried}")
    lines += [f"Not tuned: {reason}." for reason in template.fixed[:_MOST_REASONS]]
    if more := len(template.fixed[_MOST_REASONS:]):
        lines.append(f"The file lists {more} more that are not tuned.")
    if template.offered:
        offered = ", ".join(template.offered[:_MOST_REASONS])
        lines.append(f"Switches that --switch NAME would tune too: {offered}.")
    lines += ["Your present values run first.", advice]
    lines.append(f"It reads {metric} from the output. Next: katib run {shlex.quote(str(path))}")
    stderr.print(text("\n".join(lines)))
    if not shutil.which(program := template.words[0]):
        warn(f"there is no program {program} on this machine.")
