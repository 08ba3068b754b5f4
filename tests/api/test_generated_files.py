import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def texts(folder, names):
    return {name: (folder / name).read_text(encoding="utf-8") for name in names}


@pytest.mark.parametrize(
    ("script", "folder", "count"),
    [
        ("generate_crds.py", ROOT, 7),
        ("generate_manifests.py", ROOT, 8),
        ("generate_stubs.py", ROOT / "katib_api" / "rpc", 12),
        ("generate_pod_schema.py", ROOT, 1),
    ],
    ids=["models", "manifests", "protos", "pods"],
)
def test_generated_files_are_up_to_date(tmp_path, script, folder, count):
    subprocess.run([sys.executable, ROOT / "scripts" / script, tmp_path], check=True)
    names = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert len(names) >= count
    assert texts(folder, names) == texts(tmp_path, names), "run `make generate`"
