"""Tells whether a trainer's Python code reports a learning curve, and whether it checkpoints."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pykatib._analysis.path_patterns import name_of, text_of
from pykatib._packaging.own_modules import nodes_of

_MOST_BYTES = 1 << 20
_OUTPUT = re.compile(r"print|info|log|log_dict|write|echo|report|set_postfix|set_description")
# Not folds: the first of those says little of the next.
_LENGTH = re.compile(r"epoch|step|iter|round|episode", re.IGNORECASE)
_CHECKPOINT = re.compile(r"checkpoint|ckpt|trial_dir|BackupAndRestore", re.IGNORECASE)


def syntax_of(files: Iterable[Path]) -> list[ast.AST]:
    """Return the nodes of those files that are Python."""
    scripts = (p for p in files if p.suffix == ".py" and p.stat().st_size <= _MOST_BYTES)
    return [node for path in scripts for node in nodes_of(path.read_bytes())]


def reports_a_curve(nodes: Sequence[ast.AST], metric: str) -> bool:
    """Return whether a library trains by epochs, or a loop over them prints the metric."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    if any(map(_is_a_librarys_loop, calls)):
        return True
    # In `val_loss` and `Val loss`, only the last word is sure to be the same.
    word = [metric, *re.findall(r"[^\W_]+", metric)][-1].lower()
    reporting = {
        call
        for call in calls
        if _OUTPUT.fullmatch(name_of(call.func)) and any(word in w.lower() for w in _words(call))
    }
    functions = {
        node.name
        for node in nodes
        if isinstance(node, ast.FunctionDef) and reporting.intersection(ast.walk(node))
    }
    reporting |= {call for call in calls if name_of(call.func) in functions}
    return any(reporting.intersection(ast.walk(node)) for node in filter(_is_training_loop, nodes))


def saves_checkpoints(nodes: Sequence[ast.AST]) -> bool:
    return any(map(_CHECKPOINT.search, map(_word, nodes)))


def _is_a_librarys_loop(call: ast.Call) -> bool:
    """Tell Keras's `fit`, a Trainer of Lightning or Transformers, and a callback of ours."""
    name, options = name_of(call.func), {option.arg: option.value for option in call.keywords}
    if name == "fit" and "epochs" in options:
        return getattr(options.get("verbose"), "value", 1) != 0
    return name.endswith("Trainer") or name in ("Keras", "LightGBM", "XGBoost")


def _is_training_loop(node: ast.AST) -> bool:
    if isinstance(node, ast.For):
        return any(map(_LENGTH.search, (*_words(node.target), *_words(node.iter))))
    return isinstance(node, ast.While) and any(map(_LENGTH.search, _words(node.test)))


def _words(tree: ast.AST) -> Iterator[str]:
    return map(_word, ast.walk(tree))


def _word(node: ast.AST) -> str:
    """Return a node's name, keyword or text, or ""."""
    if isinstance(node, ast.keyword):
        return node.arg or ""
    return name_of(node) or text_of(node) if isinstance(node, ast.expr) else ""
