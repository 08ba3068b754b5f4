# Stands in for `wandb agent`: fills wandb.config, and prints the metric that wandb.log is given.
import ast
import json
import os
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any


def arguments(macro: str, config: "dict[str, Any]") -> "list[str]":
    if macro == "args_json":
        return [json.dumps(config)]
    if macro == "args_no_equals":
        return [word for name, value in config.items() for word in (f"--{name}", str(value))]
    if macro == "args_no_boolean_flags":
        given = {name: value for name, value in config.items() if value is not False}
        return [f"--{n}" if value is True else f"--{n}={value}" for n, value in given.items()]
    prefixes = {"args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}
    return [f"{prefixes.get(macro, '--')}{name}={value}" for name, value in config.items()]


def read_config(lines: str) -> "dict[str, Any]":
    config: dict[str, Any] = {}
    for line in filter(None, lines.split("\n")):
        path, _, text = line.partition("=")
        *groups, name = path.split("/")
        holder = config
        for group in groups:
            holder = holder.setdefault(group, {})
        try:
            holder[name] = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            holder[name] = text
    return config


def start(words: "list[str]") -> None:
    config = read_config(os.environ["SWEEP_CONFIG"])
    here = Path.cwd() if os.access(".", os.W_OK) else None
    folder = Path(tempfile.mkdtemp(prefix=".sweep-", dir=here))
    (folder / "args.json").write_text(json.dumps(config))
    # wandb reads this as YAML 1.1, to which 1e-05 is text unless it has a point.
    nested = json.dumps(
        {name: {"value": value} for name, value in config.items()}, ensure_ascii=False
    )
    nested = re.sub(r'("(?:\\.|[^"\\])*")|(?<![\d.])(\d)e', lambda m: m[1] or f"{m[2]}.0e", nested)
    (folder / "config.yaml").write_text(nested)
    os.environ["WANDB_SWEEP_PARAM_PATH"] = str(folder / "config.yaml")
    # So that `import wandb` runs report_logs, in whichever process trains.
    (folder / "wandb.py").write_text(os.environ["SWEEP_AGENT"])
    paths = [str(folder), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    command = []
    for word in words:
        if word == "${args_json_file}":
            command.append(str(folder / "args.json"))
        elif macro := re.fullmatch(r"\$\{(args\w*)\}", word):
            command += arguments(macro[1], config)
        else:
            command.append(re.sub(r"\$\{envvar:(\w+)\}", lambda m: os.getenv(m[1], m[1]), word))
    os.execvp(command[0], command)


def report(data: Any, prefix: str = "") -> None:
    for key, value in data.items() if isinstance(data, dict) else ():
        report(value, f"{prefix}{key}.")
        if f"{prefix}{key}" in os.environ["SWEEP_METRICS"].split("\n"):
            with suppress(TypeError, ValueError):
                os.write(1, f"[pykatib] {prefix}{key}={float(value)}\n".encode())


def reporting(method: Any) -> Any:
    def wrapper(self: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        report(data)
        return method(self, data, *args, **kwargs)

    return wrapper


def report_logs() -> None:
    paths = list(sys.path)
    sys.path[:] = [path for path in paths if path != str(Path(__file__).parent)]
    del sys.modules["wandb"]
    try:
        sdk = __import__("wandb.sdk.wandb_summary").sdk
    finally:
        sys.path[:] = paths
    sdk.wandb_run.Run.log = reporting(sdk.wandb_run.Run.log)
    sdk.wandb_summary.SummaryDict.update = reporting(sdk.wandb_summary.SummaryDict.update)


if __name__ == "__main__":
    start(sys.argv[1:])
elif __name__ == "wandb":
    report_logs()
