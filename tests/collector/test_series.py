"""Which of the values in a trainer's output count."""

import re
from itertools import product

import pytest

from katib_api.metrics.scoring import score
from katib_collector.text import TextReader
from tests.collector.test_text import read, result, values


def epochs(template, *rows):
    return "".join(template.format(*row, n=n) + "\n" for n, row in enumerate(rows, 1)).encode()


@pytest.mark.parametrize(
    "template",
    [
        "[{n}]\ttraining's loss: {0}\tvalid_1's loss: {1}",
        "[{n}]\ttrain-loss:{0}\teval-loss:{1}",
        "Train loss: {0}\nVal loss: {1}",
        "Val loss: {1}\nTrain loss: {0}",
        "train loss={0} val loss={1}",
        "Epoch {n}/3 | Train Loss: {0} | Val Loss: {1}",
        "Epoch [{n}/3], Training Loss: {0}, Validation Loss: {1}",
        "epoch {n}: train_loss={0} val_loss={1}",
        "loss_train={0} loss_val={1}",
        "Loss/train: {0}, Loss/validation: {1}",
        "train/loss={0} val/loss={1}",
        "loss (train): {0} loss (val): {1}",
        "loss={0} (train) loss={1} (val)",
        "loss: {0} (train) {1} (val)",
        "loss: train={0} val={1}",
        "epoch {n} loss train {0}, valid {1}",
        "{{'loss': {{'train': {0}, 'val': {1}}}}}",
        "{{'train': {{'acc': 1, 'loss': {0}}}, 'val': {{'acc': 1, 'loss': {1}}}}}",
        "loss on the training set: {0}\nloss on the validation set: {1}",
        "loss={0} on train\nloss={1} on dev",
        "[train] epoch {n} lr=0.1 loss={0}\n[valid] epoch {n} lr=0.1 loss={1}",
        "[train] loss={0} [val] loss={1}",
        "TRAIN | acc: 0.9 | loss: {0}\nVALID | acc: 0.8 | loss: {1}",
        "phase=train loss={0}\nphase=val loss={1}",
        '{{"loss": {0}, "split": "train"}}\n{{"loss": {1}, "split": "val"}}',
        "Training:\n  acc: 0.9\n  loss: {0}\nValidation:\n  acc: 0.8\n  loss: {1}",
        "2025-01-01 12:00:0{n},123 - train - INFO - Train loss: {0}\n"
        "2025-01-01 12:00:0{n},456 - train - INFO - Val loss: {1}",
        "INFO:root:epoch {n} loss={0}\nINFO:root:epoch {n} validation loss={1}",
        "Epoch {n} loss: {0}\nVal loss: {1}",
        "Val loss: {1}\nepoch {n} loss={0}",
        "=== Train ===\nloss: {0}\n=== Test ===\nacc: 0.8\nloss: {1}",
        "Epoch {n}\nloss: {0}\nEvaluating on the validation set...\nloss: {1}",
        "INFO Training results:\nINFO loss: {0}\nINFO Validation results:\nINFO loss: {1}",
        "Train [{n}/3] loss={0}\nVal [{n}/3] loss={1}",
        "Train evaluation: loss={0}\nTest evaluation: loss={1}",
        "TrainLoss={0} ValLoss={1}",
        "train/val loss: {0}/{1}",
        "        train   test\nacc     0.9     0.8\nloss    {0}     {1}",
        "Iter {n}00 loss: {0}\nEpoch {n} loss: {1}",
        "INFO:train:Epoch {n} train loss: {0}\nINFO:train:Epoch {n} loss: {1}",
        "Epoch {n} val loss: {1}\nImprovement in val loss: {0}",
        "Epoch: [{n}] [9/9] loss: 1 ({0})\nAveraged stats: loss: {0}\nTest: [9/9] loss: 0 ({1})",
        "CV loss: {1}\nTest loss: {0}",
        "step {n}00: train loss {0}, val loss {1}",
        "train | epoch 00{n} | loss {0} | ppl 84\nvalid | epoch 00{n} | valid on 'valid' subset"
        " | loss {1} | ppl 90",
        "train loss: {0} test loss: {1}",
        "val loss: {1} test loss: {0}",
        "Train Epoch: {n} [0/640 (0%)]\tLoss: {0}\n\nTest set: Average loss: {1}, Accuracy: 9/10",
        "loss: {0}  [   64/60000]\nTest Error: \n Accuracy: 44.8%, Avg loss: {1} ",
        "epoch {n} batch 3/20 loss={0}\nepoch {n} loss={1}",
        "batch loss={0}\navg loss={1}",
        "\r 50%|█| 5/10 [00:01<00:01, loss=0.001]\r100%|█| 10/10 [loss={0}]\nEpoch {n}: loss={1}",
        "val loss={1} best val loss=0.001",
        "loss={1} std loss={0}",
        "epoch  train_loss  valid_loss  time\n{n}      {0}         {1}         00:03",
        "Epoch: {n}, Steps: 266 | Train Loss: {0} Vali Loss: {1} Test Loss: 0.001",
        "loss={0} acc=0.9 [train]\nloss={1} acc=0.8 [val]",
        "epoch {n} train_eval loss={0}\nepoch {n} test_eval loss={1}",
        "train loss tensor({0}, grad_fn=<NllLossBackward0>) val loss tensor({1}, device='cuda:0')",
        "Evaluate on training data\nloss: {0}\nEvaluate on the test data\nloss: {1}",
        "Train set performance (n=800)\nloss: {0}\nTest set performance (200 rows)\nloss: {1}",
        "Epoch[{n}] Batch [100] loss=0.001\nEpoch[{n}] Train-loss={0}\nEpoch[{n}] Val-loss={1}",
        "Validation step 1/2 loss={0}\nValidation step 2/2 loss=0.9\nValidation loss={1}",
        "Val Epoch: {n} [0/200 (0%)] Loss: {0}\nVal Epoch: {n} Loss: {1}",
        "[val] epoch {n} batch 1 loss={0}\n[val] epoch {n} loss={1}",
        "epoch {n} loss={0}, acc=0.99 (train), 0.8 (val)\nval loss={1}",
        "epoch {n}: loss={0}, acc=0.9, loss={1} (val)",
        "epoch={n} training=True loss={0}\nepoch={n} training=False loss={1}",
        "is_train=true loss={0}\nis_train=false loss={1}",
        "\r100%|██| 8/8 [00:01<00:00, loss={0}]\n\r 50%|█ | 1/2 [00:01<00:01, loss=0.001]"
        "\r100%|██| 2/2 [00:01<00:00, loss={1}]",
        "100%|██| 8/8 [00:01<00:00, loss={0}]\n100%|██| 2/2 [00:01<00:00, loss=0.1]\nloss={1}",
        "Epoch {n}/3\nstep 9/9 [====] - loss: {0}\nEval begin...\nstep 2/2 [====] - loss: {1}",
        "epoch={n} batch_idx=100 loss={0}\nepoch={n} loss={1}",
        "loss={0} type=train\nloss={1} type=val",
        '{{"loss": {0}, "event": "train"}}\n{{"loss": {1}, "event": "validation"}}',
        "\r 50%|█ | 1/2 [val_loss=0.001]\r100%|██| 2/2 [val_loss={0}]\nEpoch {n}: val_loss={1}",
    ],
)
def test_the_held_out_series_counts(template):
    output = epochs(template, ("0.3", "0.7"), ("0.2", "0.6"), ("0.01", "0.65"))

    assert values(output) == ["0.7", "0.6", "0.65"]
    assert result(output).objective_value == "0.6"
    assert values(output.replace(b"\n", b"\r\n")) == ["0.7", "0.6", "0.65"]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("train loss", "0.1"),
        ("training_loss", "0.1"),
        ("val_loss", "0.6"),
        ("Validation loss", "0.6"),
        ("test loss", "0.7"),
        ("loss/test", "0.7"),
    ],
)
def test_a_name_with_a_split_selects_it(metric, expected):
    assert values(b"Train loss: 0.1 Val loss: 0.6\nTest loss: 0.7\n", metric) == [expected]


def test_a_name_that_is_printed_exactly_means_itself():
    scored = result(b"loss=0.1 val_loss=0.6\n")

    assert scored.objective_value == "0.1"
    assert '"val_loss"' in scored.warnings[0]
    assert result(b"loss=0.1 val_loss=0.6\n", ["loss", "val_loss"]).warnings == []


@pytest.mark.parametrize(
    "output",
    [
        "fold 0 auc=0.85\nfold 1 auc=0.69\nmean auc=0.77",
        "Fold 1/2: val auc: 0.85\nFold 2/2: val auc: 0.69\nCV auc: 0.77 +/- 0.08",
        "fold=0 auc=0.85\nfold=1 auc=0.69\nauc=0.77",
        "auc=0.85 fold=0\nauc=0.69 fold=1\nmean_auc=0.77 std_auc=0.08",
        "AUC for fold 1: 0.85\nAUC for fold 2: 0.69\nMean AUC over 2 folds: 0.77\nbest auc=0.85",
        "== Fold 1 ==\n[9]\tvalid's auc: 0.85\n== Fold 2 ==\n[9]\tvalid's auc: 0.69\nOOF auc: 0.77",
        "[9]\tvalid's auc: 0.85\n[9]\tvalid's auc: 0.69\nAverage auc: 0.77",
        "seed 1 auc=0.85\nseed 2 auc=0.69\navg auc=0.77",
        "fold  auc\n0     0.85\n1     0.69\nmean auc: 0.77",
        "fold 3 auc=0.77",
        "mean auc=0.77\nfold 0 auc=0.85\nfold 1 auc=0.69",
    ],
)
def test_the_mean_of_folds_counts(output):
    assert result(output.encode(), ["auc"], "max").objective_value == "0.77"


@pytest.mark.parametrize(
    "output",
    [
        b"fold 0 auc=0.85\nfold 1 auc=0.69\n",
        b"auc: 0.85 (fold 1)\nauc: 0.69 (fold 2)\n",
        b"1st fold auc: 0.85\n2nd fold auc: 0.69\n",
        b"fold0/auc=0.85 fold1/auc=0.69\n",
        b"Fold 1\nval auc: 0.85\nFold 2\nval auc: 0.69\nbest auc: 0.85\ntrain auc: 1\n",
        b"[CV 1/2] END C=1;, auc=0.85\n[CV 2/2] END C=1;, auc=0.69\n",
    ],
)
def test_folds_alone_give_no_result(output):
    scored = result(output, ["auc"], "max")

    assert (scored.objective_value, scored.reason) == (None, "AmbiguousMetric")
    assert "Print their mean" in scored.message


@pytest.mark.parametrize(
    "template",
    [
        "generator loss={0} discriminator loss={1}",
        "Random Forest loss: {0}\nSVM loss: {1}",
        "model A loss={0}\nmodel B loss={1}",
        "model 1: loss={0}\nmodel 2: loss={1}",
        "model=resnet18 epoch={n} loss={0}\nmodel=resnet50 epoch={n} loss={1}",
        "[teacher] epoch {n} acc=0.5 loss={0}\n[student] epoch {n} acc=0.5 loss={1}",
        "Model: RF\nloss: {0}\nModel: SVM\nloss: {1}",
        "=== Random Forest ===\nloss: {0}\n=== SVM ===\nloss: {1}",
        "resnet18 loss={0}\nresnet50 loss={1}",
        "actor/loss={0} critic/loss={1}",
        "rf loss: {0}\nsvm loss={1}",
        "teacher val loss={0} student val loss={1} train loss=0.1",
        "[{n}]\tvalid_0's loss: {0}\tvalid_1's loss: {1}",
        "[{n}]\tvalidation_0-loss:{0}\tvalidation_1-loss:{1}",
        "训练 loss={0} 验证 loss={1}",
    ],
)
def test_two_unknown_labels_are_ambiguous_and_each_can_be_named(template):
    output = epochs(template, ("0.3", "0.7"), ("0.2", "0.6"))
    scored = result(output)

    assert (scored.objective_value, scored.reason) == (None, "AmbiguousMetric")
    offered = re.findall(r'"([^"]+)", as in "[^"]*loss', scored.message)
    assert sorted(values(output, name) for name in offered) == [["0.3", "0.2"], ["0.7", "0.6"]]


def test_a_fold_is_known_from_a_line_that_came_by_itself():
    lines = [b"Fold 1\n", b"a warning\n", b"auc=0.85\n", b"Fold 2\n", b"auc=0.69\n"]

    assert score([read(*lines, metrics=["auc"])[1]], ["auc"], "max").reason == "AmbiguousMetric"


def test_words_that_merely_precede_the_name_make_no_series():
    lines = [
        "loss={}",
        "epoch 3 done, loss={}",
        "Epoch 4/10 - 3s - loss={}",
        "step 100/1000 loss={}",
        "iteration7 loss={}",
        "saved a checkpoint with loss={}",
        "reticulating splines, loss={}",
        "Training finished. loss={}",
        "after training: loss={}",
        "final loss={}",
        "status=ok loss={}",
        "INFO:root:loss={}",
        "2025-01-01T12:00:00Z loss={}",
        "[2025-01-01 12:00:00,123][__main__][INFO] - loss={}",
        "I0101 12:00:00.123 77 train.py:33] loss={}",
        "[rank0] learning rate=0.1 loss = {}",
    ]
    printed = [f"0.{n + 10}" for n in range(len(lines))]

    assert values("\n".join(map(str.format, lines, printed)).encode()) == printed


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Test: [ 0/20]  Acc@1:  59.3 ( 59.3)\nTest: [20/20]  Acc@1: 100.0 ( 63.2)", ["63.2"]),
        ("Test: [ 0/21] Acc@1 99.0 (99.0)\nTest: [20/21] Acc@1 9.0 (63.2)\n" * 2, ["63.2"] * 2),
        (
            "Epoch: [0][20/20]\tAcc@1  99.0 ( 98.0)\tAcc@5 1 (1)\n"
            "Test: [11/13]\tAcc@1 100.0 ( 64.0)\tAcc@5 1 (1)\n *   Acc@1 63.2 Acc@5 90.0",
            ["63.2"],
        ),
        ("val batch 1/2 Acc@1=100\nval batch 2/2 Acc@1=90\nAcc@1=63.2", ["63.2"]),
        ("\rValidating:  50%|█ | 1/2 [Acc@1=100]\rValidating: 100%|██| 2/2 [Acc@1=63.2]", ["63.2"]),
        ("Epoch 1/2 Acc@1: 63.2 (1.5)\nEpoch 2/2 Acc@1: 60.1 (1.1)", ["63.2", "60.1"]),
        ("Val step 1/2 Acc@1=100\nVal step 2/2 Acc@1=26.4\nVal Acc@1=63.2", ["63.2"]),
        ("step 1/3 val Acc@1=63.2\nstep 2/3 val Acc@1=60.1", ["63.2", "60.1"]),
    ],
)
def test_values_from_the_middle_of_a_pass_are_provisional(output, expected):
    assert values(output.encode(), "Acc@1") == expected


@pytest.mark.parametrize(
    "lines",
    [
        ("epoch 1 loss={} (best)", "epoch 2 loss={} (best)", "epoch 3 loss={}"),
        ("epoch 1 loss={}", "epoch 2 best loss={}", "epoch 3 loss={}"),
        ("[warmup] epoch 1 loss={}", "[plateau] epoch 2 loss={}", "[cooldown] epoch 3 loss={}"),
        ("Training...\nloss={}", "a warning\nloss={}", "loss={}"),
        ("Epoch 1 Loss: {}", "Epoch 2 Loss: {}", "Epoch 3 Loss: {}\nFinal loss: 0.7"),
        ("epoch 1 loss: {}", "epoch 2 loss: {}", "epoch 3 loss: {}\nStopped at epoch 3, loss=0.7"),
        ("epoch 1 loss: {}", "epoch 2 loss: {}", "epoch 3 loss: {}\nsaved a/loss=0.70.ckpt"),
    ],
)
def test_remarks_do_not_break_up_one_curve(lines):
    output = "\n".join(map(str.format, lines, (0.8, 0.3, 0.7))).encode()

    assert values(output)[:3] == ["0.8", "0.3", "0.7"]
    assert result(output).objective_value == "0.3"


@pytest.mark.parametrize(
    "template",
    [
        "[val] step {n}00 loss: {0}",
        "[val] step {n}00/300 loss: {0}",
        "[val] step {n}00/300 loss={0}",
        "Validation: Epoch [{n}/3], Step [100/100], loss: {0}",
        "Validation epoch {n} batch 500 loss: {0}",
        "epoch {n} batch 20 val loss: {0}",
        "Epoch {n} [100/100] Val | acc: 0.9 | loss: {0}",
    ],
)
def test_a_validation_between_training_steps_is_no_batch_of_its_own(template):
    curve = epochs(template, (0.8,), (0.3,), (0.7,))

    for before, after in product((b"", b"val loss: 2.3\n"), (b"", b"Final val loss: 0.7\n")):
        assert result(before + curve + after).objective_value == "0.3"
    assert result(b"val loss=2.3\n" + curve).objective_value == "0.3"


def test_a_final_line_that_repeats_a_validation_curve_does_not_displace_it():
    curve = epochs("[val] step {n}00/300 loss={0}", (0.8,), (0.3,), (0.7,))

    assert result(curve + b"final val loss=0.7\n").objective_value == "0.3"


def test_a_validation_of_the_untrained_model_does_not_hide_the_epochs():
    curve = epochs("Epoch {n} loss: {0}", (0.8,), (0.3,), (0.7,))

    assert values(b"Evaluating on validation data\nloss: 2.3\n" + curve) == ["0.8", "0.3", "0.7"]


@pytest.mark.parametrize(
    "place",
    [
        "/src/train.py:12: RuntimeWarning: overflow encountered in square",
        '  File "/src/train.py", line 12, in step',
    ],
)
@pytest.mark.parametrize("code", ["loss = 0.5 * np.sum(d**2)", "loss = -1 * np.log(p)"])
def test_the_code_that_python_quotes_is_no_value(place, code):
    lines = [b"loss=0.9\n", f"{place}\n".encode(), f"  {code}\n".encode(), b"loss=0.8\n"]

    assert values(b"".join(lines)) == ["0.9", "0.8"]
    assert values(f"{place}\n  epoch 1/3 loss = 0.7\n".encode()) == ["0.7"]
    assert score([read(*lines)[1]], ["loss"], "min").objective_value == "0.8"


def test_a_heading_reaches_past_the_titles_of_a_table():
    report = "{} report:\n    precision  recall  f1-score  support\n\n    accuracy  {}  100\n"
    output = report.format("Train", "1.00") + report.format("Test classification", "0.87")

    assert values(output.encode(), "accuracy") == ["0.87"]


@pytest.mark.parametrize(
    "drawn",
    [
        "{n}/{n} - 0s - 5ms/step - accuracy: {0}\n",
        "\r 1/{n} ━━━━ 3s 5ms/step - accuracy: 1.0\r{n}/{n} ━━━━ 0s 5ms/step - accuracy: {0}\n",
        "\r 1/{n} [>...] - ETA: 3s - accuracy: 1.0\r{n}/{n} [====] - 0s - accuracy: {0}\n",
    ],
)
def test_keras_evaluate_counts_and_not_the_training_before_it(drawn):
    def fit(batches, *accuracies):
        return "".join(f"Epoch 1/2\n{drawn.format(each, n=batches)}" for each in accuracies)

    def accuracy(output, name="accuracy"):
        return values(output.encode(), name)

    trained, evaluated = fit(90, 0.9, 0.99), drawn.format(0.7, n=30)

    assert (
        accuracy(trained + evaluated) == accuracy(trained + evaluated, "test accuracy") == ["0.7"]
    )
    assert accuracy(drawn.format(0.1, n=20) + trained + evaluated) == ["0.7"]
    assert accuracy(drawn.format(0.99, n=90) + evaluated) == ["0.7"]
    assert accuracy(trained + evaluated + "Test accuracy: 70.01\n") == ["70.01"]
    assert accuracy(trained + evaluated + "accuracy=0.7001\n") == ["0.7001"]
    assert accuracy(trained + fit(45, 0.8, 0.85)) == ["0.9", "0.99", "0.8", "0.85"]
    warned = "Epoch 1/1\n" + "a warning of XLA\n" * 5000 + drawn.format(0.8, n=45)
    assert accuracy(trained + warned) == ["0.9", "0.99", "0.8"]
    unknown = "\r  1/Unknown 0s 9ms/step - accuracy: 1.0\r  9/Unknown 0s 9ms/step - accuracy: 0.8\r"
    assert accuracy(trained + unknown + evaluated) == ["0.7"]
    assert accuracy(f"Epoch 1/2\n{unknown}{drawn.format(0.5, n=90)}{trained}")[0] == "0.5"


def test_two_evaluations_with_no_name_are_ambiguous_and_each_can_be_named():
    passes = ((90, 0.9), (180, 0.99), (30, 0.7))
    output = "".join(f"{n}/{n} - 0s - accuracy: {value}\n" for n, value in passes).encode()
    scored = result(output, ["accuracy"], "max")

    assert (scored.objective_value, scored.reason) == (None, "AmbiguousMetric")
    offered = re.findall(r'"([^"]+)", as in', scored.message)
    assert [values(output, name) for name in offered] == [["0.99"], ["0.7"]]


def test_keras_evaluate_leaves_the_metrics_of_the_best_epoch():
    line = "Epoch {n}/3\n90/90 - 0s - accuracy: {0} - val_accuracy: {1}"
    output = epochs(line, (0.8, 0.7), (0.9, 0.85), (0.99, 0.75)) + b"30/30 - 0s - accuracy: 0.6\n"

    scored = result(output, ["val_accuracy", "accuracy", "test accuracy"], "max")

    assert [metric.value for metric in scored.metrics] == [None, "0.9", "0.6"]
    assert scored.objective_value == result(output, ["accuracy"], "max").objective_value == "0.85"


def test_a_pass_that_shows_only_its_first_batch_gives_no_result():
    scored = result(b"Test: [ 0/20] acc1: 100.0 (100.0)\n", ["acc1"], "max")

    assert scored.objective_value is None
    assert "middle of a pass" in scored.message


KERAS = "9/9 - loss: 0.5 - val_loss: 0.42\n9/9 - loss: 0.3 - val_loss: 0.61\n"


@pytest.mark.parametrize("opening", ["before training: val_loss=0.1", "val_loss=0.1"])
def test_a_value_from_before_the_training_does_not_hide_the_curve(opening):
    assert values(f"{opening}\n{KERAS}".encode(), "val_loss") == ["0.42", "0.61"]


@pytest.mark.parametrize("closing", ["loss=0.7", "loss = 0.7", "final loss=0.7"])
def test_a_final_value_wins_over_a_librarys_log(closing):
    assert result(f"{KERAS}{closing}\n".encode()).objective_value == "0.7"
    assert values(f"{KERAS}{closing}\n".encode()) == ["0.7"]


def test_a_final_value_ends_the_curve_of_its_own_split():
    output = f"{KERAS}val_loss=0.61\n".encode()

    assert result(output, ["val_loss"]).objective_value == "0.61"
    assert values(output, "val_loss") == ["0.42", "0.61", "0.61"]


def test_a_final_table_that_repeats_the_curve_is_part_of_it():
    output = b"{'eval_loss': 0.5}\n{'eval_loss': 0.712345}\n  eval_loss   =     0.7123\n"

    assert values(output, "eval_loss") == ["0.5", "0.712345", "0.7123"]
    assert result(output, ["eval_loss"]).objective_value == "0.5"


def test_the_line_for_the_tuner_wins_over_its_copy_for_people():
    output = epochs("Test Accuracy: {0}%\naccuracy={1}", (91.0, 0.91), (95.2, 0.952))

    assert values(output, "accuracy") == ["0.91", "0.952"]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("\rEpoch 0: val_loss=0.9\rEpoch 1: val_loss=0.3\rEpoch 2: val_loss=0.8\n", "0.9 0.3 0.8"),
        ("\r1/9 val_loss=0.9\r2/9 val_loss=0.9\r3/9 val_loss=0.3\r4/9 val_loss=0.3\n", "0.9 0.3"),
        ("".join(f"\rEpoch {n // 2}: val_loss=0.5" for n in range(6)), "0.5 0.5 0.5"),
        (
            "\rEpoch 0/1 ━━ 0/9 val_loss: 0.1\rEpoch 0/1 ━━ 5/9 val_loss: 0.1"
            "\rEpoch 1/1 ━━ 0/9 val_loss: 0.5\rEpoch 1/1 ━━ 9/9 val_loss: 0.4\n",
            "0.5 0.4",
        ),
        ("9/9 ━━ val_loss: 0.5\n\r1/9 ━\r9/9 ━━ val_loss: 0.5\n", "0.5 0.5"),
    ],
)
def test_each_new_validation_value_on_a_bar_counts(output, expected):
    assert values(output.encode(), "val_loss") == expected.split()


def test_a_bar_gives_its_validation_values_before_its_line_ends():
    points = TextReader(["val_loss", "lr"]).feed(b"\rlr=1 val_loss=0.9\rlr=2 val_loss=0.3\r")

    assert [point.value for point in points] == ["0.9", "0.3"]


ULTRALYTICS = """
      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size
        {n}/2         0G      1.217      1.553      1.246        200        640: 100%|██| 8/8
               Class     Images  Instances      Box(P          R      mAP50  mAP50-95): 100%|█| 4/4
                   all        128        929       0.64      0.537      {0}      0.446"""


@pytest.mark.parametrize(
    ("output", "metric"),
    [
        (epochs(ULTRALYTICS, (0.6,), (0.7,)) + b"person 128 254 0.8 0.6 0.99 0.5\n", "mAP50"),
        (b"| epoch | val acc |\n|---|---|\n| 1 | 0.6 |\na warning\n| 2 | 0.7 |\n", "acc"),
        ("┃ epoch ┃ acc ┃\n┡━━━╇━━━┩\n│ 1 │ 0.6 │\n│ 2 │ 0.7 │\n".encode(), "acc"),
        (b"epoch,train_acc,val_acc\n1,0.9,0.6\n2,1.0,0.7\n", "acc"),
        (b"   epoch  acc\n0      1  0.6\n1      2  0.7\n", "acc"),
        (b"epoch  acc  cp  dur\n    1  0.6   +  0.1\n    2  0.7      0.1\n", "acc"),
        (b"step=1, reward=[0.6]\nSPS: 1000\nstep=2, reward=[0.7]\nSPS: 1000\n", "reward"),
        (
            b"| eval/   |     |\n|    reward | 0.6 |\n"
            + b"| eval/   |     |\n|    reward | 0.7 |\n",
            "eval/reward",
        ),
        (b"epoch acc\n1 0.6\n2 0.7\n", "acc"),
        (b"Epoch  Training Loss  Validation Loss\n1      0.1  0.6\n2      0.1  0.7\n", "loss"),
        (b"split  acc\ntrain  0.9\nval    0.6\ntrain  0.9\nval    0.7\n", "acc"),
        ("│   test_acc   │   0.6   │\n│   test_acc   │   0.7   │\n".encode(), "test_acc"),
        (b"epoch 1 | accuracy 0.6 | loss 0.3\nepoch 2 | accuracy 0.7 | loss 0.3\n", "accuracy"),
        (b"The accuracy is 0.6\nThe accuracy is 0.7\n", "accuracy"),
    ],
)
def test_tables_and_plain_spaces_are_read(output, metric):
    assert values(output, metric) == ["0.6", "0.7"]


@pytest.mark.parametrize(
    "output",
    [
        b"Computing the loss now\nsome 1 2 words 3\n1 2 3 4\n",
        b"Epoch 3: loss improved from 0.9 to 0.1\n",
        b"loss weight: 2 loss_scale=128 kl_loss=0.1 --loss 3\n",
    ],
)
def test_what_only_mentions_the_name_is_no_value(output):
    assert values(output) == []


@pytest.mark.parametrize(
    "line", ["epoch 2: accuracy -> 0.91 (lr 0.1)", "accuracy after 3 passes ... [0.91]"]
)
def test_a_line_that_was_not_read_is_quoted_with_a_filter_that_reads_it(line):
    output = f"lr=0.1\n{line}\n".encode()
    message = result(output, ["accuracy"]).message

    assert f'"{line}"' in message
    assert "nearest" not in message
    assert values(output, "accuracy", [message.split("'")[-2]]) == ["0.91"]


def test_an_unrelated_name_is_not_proposed():
    assert "nearest" not in result(b"lr=0.1\n", ["accuracy"]).message


@pytest.mark.parametrize("number", ["8.5e-05", "-0.25", "nan"])
def test_a_filter_that_cannot_match_a_number_still_gets_it(number):
    output = f"<loss is 0.9>\n<loss is {number}>\n".encode()

    assert values(output, filters=[r"<(\w+) is (\d+(\.\d+)?)>"]) == ["0.9", number]


def test_a_filter_that_catches_nothing_says_so():
    scored = result(b"F1=0.83\n", ["F1"], filters=["(F1)=(.*?)"])

    assert scored.reason == "MetricsUnavailable"
    assert 'empty value in "F1=0.83"' in scored.message


def test_what_a_filter_catches_is_labelled_too():
    assert values(b"Train loss: 0.1 Val loss: 0.6\n", filters=[r"(loss): (\S+)"]) == ["0.6"]


@pytest.mark.parametrize(
    ("text", "number"),
    [("1.5k", 1500), ("2.3M", 2.3e6), ("1,234.5", 1234.5), ("95%", 95), ("987/1000 (99%)", 98.7)],
)
def test_a_value_has_its_true_magnitude(text, number):
    assert float(result(f"loss={text}\n".encode()).objective_value) == number


@pytest.mark.parametrize("pair", [("95%", "0.96"), ("950ms", "1.2s")])
def test_two_scales_give_no_result(pair):
    scored = result("loss={}\nloss={}\n".format(*pair).encode())

    assert (scored.objective_value, scored.reason) == (None, "AmbiguousMetric")
    assert all(text in scored.message for text in pair)


def test_a_value_that_cannot_be_read_may_have_been_the_best():
    scored = result(b"reward=900\nreward=1,234\nreward=800\n", ["reward"], "max")

    assert scored.objective_value is None
    assert '"reward=1,234"' in scored.message


def test_a_trial_that_ends_on_nan_has_diverged_unless_its_user_says_otherwise():
    _, attempt = read(b"loss=0.8\nloss=nan\n")

    assert score([attempt], ["loss"], "min").reason == "Diverged"
    assert score([attempt], ["loss"], "min", with_strategy=["loss"]).objective_value == "0.8"
    assert result(b"loss=0.8\nloss=nan\nloss=0.9\n").objective_value == "0.8"


@pytest.mark.parametrize(
    "template",
    [
        "val_loss: {0} - val_acc: {1}",
        "val_acc: {1} - val_loss: {0}",
        "val_loss={0}\nval_f1=1\nval_acc={1}",
        "val_acc={1}\nval_f1=1\nval_loss={0}",
        "val_acc=0.01\nval_acc={1}\nval_loss={0}",
        "val_loss={0}\nval_acc={1}\nval_acc=0.01",
    ],
)
def test_another_metric_is_taken_at_the_objectives_step(template):
    output = epochs(template, (0.9, 0.13), (0.4, 0.84), (0.6, 0.88))
    _, attempt = read(output, metrics=["val_loss", "val_acc"])

    def accuracy(strategy, **options):
        return score([attempt], ["val_loss", "val_acc"], strategy, **options).metrics[1].value

    assert (accuracy("min"), accuracy("max"), accuracy("latest")) == ("0.84", "0.13", "0.88")
    assert accuracy("min", with_strategy=["val_acc"]) is None


def test_a_metric_that_is_reported_once_is_that_value():
    scored = result(b"params=5\nloss=0.4\nloss=0.6\nlatency=12\n", ["loss", "params", "latency"])

    assert [metric.value for metric in scored.metrics] == [None, "5", "12"]


def test_the_series_comes_with_its_name_and_a_line():
    (origin,) = result(b"[10]\ttraining's auc: 1.0\tvalid_1's auc: 0.70\n", ["auc"]).origins

    assert origin.name == "valid_1 auc"
    assert origin.line == "[10] training's auc: 1.0 valid_1's auc: 0.70"
