import pytest
import yaml

from katib_api.files.documents import load_documents
from pykatib._cli.convert import convert_file
from pykatib._client.documents import validate_files
from tests.api.samples import GO_TEMPLATE, first_tfjob, old_experiment, tfjob

SCRIPT = "set -e\npython train.py\n"
LOOKALIKES = ["y", "on", "010", "0o7", "1e-4", "1_000", "null", "~", "", " a", "a\r\nb", "é\u2028"]
SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"run.sh": SCRIPT}}


@pytest.fixture
def file_of(tmp_path):
    def write(*objects):
        path = tmp_path / "old.yaml"
        path.write_text(yaml.safe_dump_all(objects, sort_keys=False, default_style='"'))
        return path

    return write


def converted(path, capsys):
    assert convert_file(path)
    printed = capsys.readouterr()
    result = path.with_name(f"new-{path.name}")
    result.write_text(printed.out, encoding="utf-8")
    return result, printed.err


def test_the_output_is_valid_current_and_stable(file_of, capsys):
    once, notes = converted(file_of(old_experiment(), first_tfjob()), capsys)
    twice, second_notes = converted(once, capsys)
    assert notes == ""
    assert twice.read_text() == once.read_text()
    assert "nothing in it is old" in second_notes
    assert validate_files([once])
    assert capsys.readouterr().err == ""


def test_other_documents_and_the_order_of_keys_are_kept(file_of, capsys):
    result, _ = converted(file_of(SETTINGS, old_experiment()), capsys)
    settings, experiment = yaml.safe_load_all(result.read_text())
    assert settings == SETTINGS
    assert "  run.sh: |\n    set -e\n    python train.py\n" in result.read_text()
    assert list(experiment["spec"]) == [*old_experiment()["spec"], "resumePolicy"]


def test_text_stays_text_for_kubectl(file_of, capsys):
    settings = SETTINGS | {"data": {f"key{i}": text for i, text in enumerate(LOOKALIKES)}}
    result, _ = converted(file_of(settings), capsys)
    assert load_documents(result)[0].content == settings


def test_what_a_cluster_added_to_an_old_object_is_left_out(file_of, capsys):
    added = {"metadata.uid": "u", "metadata.resourceVersion": "7", "status": {"phase": "Done"}}
    result, _ = converted(file_of(tfjob({"spec.backoffLimit": 1, **added})), capsys)
    assert yaml.safe_load(result.read_text()) == tfjob({"spec.runPolicy.backoffLimit": 1})


def test_losses_are_told_on_stderr(file_of, capsys):
    result, notes = converted(file_of(first_tfjob({"spec.tfImage": "tensorflow"})), capsys)
    assert "warning: spec.tfImage: is dropped" in notes
    assert "tfImage" not in result.read_text()


def test_nothing_is_printed_unless_all_of_it_converts(file_of, capsys):
    path = file_of(first_tfjob(), old_experiment(text=GO_TEMPLATE + "{{len .HyperParameters}}"))
    assert not convert_file(path)
    assert not convert_file(path.with_name("absent.yaml"))
    printed = capsys.readouterr()
    assert printed.out == ""
    assert '"len" is not supported' in printed.err
    assert "no such file" in printed.err
