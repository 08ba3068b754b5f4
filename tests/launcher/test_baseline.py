import os

import pytest

from katib_api.jobs import pod_layout
from katib_api.metrics.file_baseline import Baseline


@pytest.mark.parametrize("content", [None, b"", b"loss=1\n", bytes(range(256)) * 50], ids=range(4))
def test_metrics_file_is_noted_before_the_trainer_starts(run, folder, tmp_path, content):
    file = tmp_path / "metrics.log"
    if content is not None:
        file.write_bytes(content)
    before = Baseline.of(file)
    environment = {**os.environ, pod_layout.METRICS_FILE_VARIABLE: str(file)}

    run("sh", "-c", f"echo loss=2 >> {file}", env=environment)

    assert Baseline.decode(pod_layout.file_baseline(folder, 1).read_bytes()) == before
    assert before.size == len(content or b"")


def test_event_folder_is_made_before_the_trainer_starts(run, tmp_path):
    own = tmp_path / "logs" / "trial"
    environment = {**os.environ, pod_layout.EVENT_FOLDER_VARIABLE: str(own)}

    assert run("test", "-d", own, env=environment).returncode == 0
