"""`katib metrics`."""

from tests.collector.event_bytes import append, scalar
from tests.scenarios.manifests import experiment

LIGHTGBM = "[10]\ttraining's auc: 1.0\tvalid_1's auc: 0.70\n"


def rows(printed):
    return {
        line.split("  ")[0]: line.split("  ", 1)[1].split() for line in printed[1:] if "  " in line
    }


def test_a_log_shows_every_series_and_which_counts(katib):
    (katib.folder / "train.log").write_text(f"epoch 1 | ppl 84.5\n{LIGHTGBM}")

    shown = rows(katib("metrics", "train.log").stdout.splitlines())

    assert shown.keys() == {"training auc", "valid_1 auc", "ppl"}
    assert shown["valid_1 auc"][:4] == ["auc", "1", "0.7", "0.7"]
    assert shown["training auc"][0] == "1" and "[10]" in shown["training auc"]


def test_an_ambiguous_objective_exits_1_with_the_names(katib):
    ended = katib.in_shell("echo 'teacher acc=1 student acc=2' | katib metrics - --objective acc")

    assert ended.returncode == 1
    assert rows(ended.stdout.splitlines()).keys() == {"teacher acc", "student acc"}
    assert '"student acc"' in ended.stderr


def test_event_files(katib):
    append(katib.folder / "logs/train", scalar("epoch_loss", 1))
    append(katib.folder / "logs/validation", scalar("epoch_loss", 2))

    printed = katib("metrics", "logs", "--objective", "loss").stdout

    assert 'the series "validation/epoch_loss" counts' in printed


def test_a_trial_shows_what_was_scored_and_what_else_it_printed(katib):
    script = "echo 'Train loss: 0.1 acc: 0.9'; echo \"Val loss: $1 acc: 0.7\""
    printed = katib("run", katib.write(experiment(script))).stdout
    trial = printed.split("Best trial ")[1].split(":")[0]

    assert '"Val loss" counts' in katib("metrics", trial).stdout
    assert '"Val acc" counts' in katib("metrics", trial, "--objective", "acc").stdout


def test_a_file_that_is_missing_or_no_text(katib):
    (katib.folder / "model.bin").write_bytes(bytes(range(256)) * 100)

    assert "No such file" in katib("metrics", "typo.log", expect=2).stderr
    assert "No metric was found" in katib("metrics", "model.bin", expect=1).stderr
