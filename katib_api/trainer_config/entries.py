"""Lists the values of a config file, each under its dotted name."""

from functools import lru_cache
from pathlib import PurePosixPath

from katib_api.models.config_files import MAX_BYTES
from katib_api.models.problems import nearest, quote
from katib_api.trainer_config._entry import BadConfig, Entry, too_deep
from katib_api.trainer_config._json_and_toml import json_entries, toml_entries
from katib_api.trainer_config._yaml import yaml_entries

__all__ = ["FORMATS", "BadConfig", "Entries", "Entry", "entries_of", "format_of"]

FORMATS = {".yaml": "YAML", ".yml": "YAML", ".json": "JSON", ".toml": "TOML"}
_SCANNERS = {"YAML": yaml_entries, "JSON": json_entries, "TOML": toml_entries}


class Entries:
    def __init__(self, found: list[Entry]) -> None:
        self.by_name: dict[str, list[Entry]] = {}
        """In the file's order. A key that is set twice has two, and so may one with a dot in it."""
        for entry in sorted(found, key=lambda entry: (entry.start, len(entry.keys))):
            self.by_name.setdefault(entry.name, []).append(entry)

    def find(self, name: str) -> Entry:
        """Return the one value of that name, or raise BadConfig."""
        if name not in self.by_name:
            endings = (other for other in self.by_name if other.endswith(f".{name}"))
            meant = next(endings, None) or nearest(name, self.by_name)
            fix = "Write it in the file. Join nested keys and list indexes by dots."
            fix = f"Did you mean {quote(meant)}?" if meant else fix
            raise BadConfig(f"the file has no key {quote(name)}", fix)
        if len(self.by_name[name]) > 1:
            raise BadConfig(f"the file sets {quote(name)} twice", "Remove one of the two.")
        return self.by_name[name][0]


def format_of(path: str) -> str:
    if (suffix := PurePosixPath(path).suffix.lower()) not in FORMATS:
        raise BadConfig("its format is not known", f"End its name in one of {', '.join(FORMATS)}.")
    return FORMATS[suffix]


@lru_cache(maxsize=32)
def entries_of(path: str, text: str) -> Entries:
    """Return the values in a file's text. `path` gives the format. Raise BadConfig."""
    if len(text.encode(errors="replace")) > MAX_BYTES:
        cause = f"the file is larger than {MAX_BYTES >> 10} KiB"
        raise BadConfig(cause, "Move data, such as long lists, into a file of its own.")
    try:
        return Entries(_SCANNERS[format_of(path)](text))
    except RecursionError:
        raise too_deep() from None
    except ValueError:  # Python's limit on the digits of an int.
        raise BadConfig("a number in it has too many digits", "Put it in quotes.") from None
