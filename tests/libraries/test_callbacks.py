"""The callbacks in the real libraries, compared with each library's own record."""

import shutil
import socket

import pytest

# The name that a user would give, that of the training values, and the steps in an epoch.
LIBRARIES = {
    "keras": ("val_loss", "train_loss", 1),
    "lightning": ("val_loss", "train_loss", 1),
    "transformers": ("eval_loss", "train_loss", 4),
    "lightgbm": ("valid_1 binary_logloss", "training binary_logloss", 1),
    "xgboost": ("eval-logloss", "train-logloss", 1),
    "tensorflow": ("val_loss", "train_loss", 1),
}
BOOSTERS = ["lightgbm", "xgboost"]
each_library = pytest.mark.parametrize("library", list(LIBRARIES)[:-1])


def with_steps(values, library, after=0):
    return [(LIBRARIES[library][2] * n, value) for n, value in enumerate(values, after + 1)]


def curve(attempt, library):
    return attempt.curve(LIBRARIES[library][0])


def assert_same(attempt, twin, library):
    # LightGBM adds up its trees in another order.
    near = lambda value: pytest.approx(value, rel=1e-12 * (library == "lightgbm"), abs=0)  # noqa: E731
    assert curve(attempt, library) == [(step, near(value)) for step, value in curve(twin, library)]
    for name in {"kept", "returned", "last"}.intersection(twin.record):
        assert attempt.record[name] == near(twin.record[name])


@each_library
def test_values_are_exact_and_have_their_steps(train, library, tmp_path):
    attempt = train("trial", checkpoint=False)

    validation, training, _ = LIBRARIES[library]
    expected = with_steps(attempt.record["curve"], library)
    assert attempt.curve(validation) == expected
    assert attempt.curve(training) == with_steps(attempt.record["training_curve"], library)
    bare = {"lightgbm": "binary_logloss", "xgboost": "logloss"}.get(library, "loss")
    assert attempt.curve(bare) == expected
    assert attempt.score(bare) == min(attempt.record["curve"])
    assert not (tmp_path / "trial").exists()


@pytest.mark.parametrize("library", ["lightning"])
def test_one_name_in_both_loops_is_two_series(train):
    attempt = train("trial", checkpoint=False, epochs=3)

    assert attempt.curve("both") == [(1, 1), (2, 1), (3, 1)]
    assert attempt.curve("train_both") == [(1, -1), (2, -1), (3, -1)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_killed_trainer_ends_as_its_twin(train, library):
    twin = train("twin")
    train("trial", killed_in_epoch=3)
    if library != "tensorflow":
        train("trial", killed_in_file=3)

    attempt = train("trial")

    assert attempt.record["trained"] == list(range(3 if library == "tensorflow" else 5, 9))
    assert_same(attempt, twin, library)
    assert attempt.record["kept"] == pytest.approx(twin.record["curve"][-1], rel=1e-5)
    assert attempt.score(LIBRARIES[library][0]) == pytest.approx(attempt.record["kept"], rel=1e-5)


@each_library
def test_a_promoted_trial_goes_on_and_a_rerun_has_nothing_to_do(train, library, tmp_path):
    twin = train("twin")
    # So only the first epoch and the last are saved.
    train("parent", epochs=3, checkpoint_seconds=1000)
    shutil.copytree(tmp_path / "parent", tmp_path / "child")

    child = train("child")
    for kept in (tmp_path / "child").glob("model*"):
        shutil.rmtree(kept) if kept.is_dir() else kept.unlink()
    rerun = train("child")

    assert child.record["trained"] == [4, 5, 6, 7, 8]
    assert rerun.record["trained"] == []
    assert_same(child, twin, library)
    assert_same(rerun, twin, library)


@pytest.mark.parametrize("library", ["lightning"])
@pytest.mark.parametrize("is_in_trial_dir", [True, False])
def test_model_checkpoint_names_a_file_that_the_promotion_has(train, is_in_trial_dir, tmp_path):
    def trained(trial, epochs):
        folder = tmp_path / (trial if is_in_trial_dir else "working")
        return train(trial, "train_and_test_the_best", folder=str(folder), epochs=epochs).record

    parent = trained("parent", 1)
    (tmp_path / "parent").rename(tmp_path / "child")
    shutil.rmtree(tmp_path / "working", ignore_errors=True)

    child = trained("child", 2)

    assert child["best"] == (parent if is_in_trial_dir else child)["curve"][0]
    assert child["path"].endswith("child/best.ckpt" if is_in_trial_dir else "working/best.ckpt")


@each_library
def test_the_librarys_early_stopping_survives_a_kill(train, library):
    options = {"epochs": 40, "patience": 3}
    twin = train("twin", **options)
    epochs = len(twin.record["curve"])
    train("trial", killed_in_epoch=epochs - 1, **options)

    attempt = train("trial", **options)
    rerun = train("trial", **options | {"epochs": 80})

    assert attempt.record["trained"] == [epochs - 1, epochs]
    assert rerun.record["trained"] == []
    assert_same(attempt, twin, library)
    assert_same(rerun, twin, library)
    # Lightning alone keeps the last model.
    kept = twin.record["curve"][-1] if library == "lightning" else min(twin.record["curve"])
    assert twin.score(LIBRARIES[library][0]) == kept
    assert attempt.record["kept"] == pytest.approx(kept, rel=1e-5)


@each_library
def test_under_pbt_a_child_trains_its_own_epochs_at_its_own_rate(train, library):
    parent = train("trial", replicas=[{"KATIB_PBT_GENERATION": "0"}], epochs=3)
    options = {"replicas": [{"KATIB_PBT_GENERATION": "1"}], "epochs": 3, "rate": 1e-6}
    train("trial", killed_in_epoch=2, **options)

    child = train("trial", **options)

    assert len(child.record["trained"]) == 2
    assert child.record["rates"][-1] == pytest.approx(1e-6)
    # At that rate it stays the parent's model.
    unchanged = pytest.approx(parent.record["curve"][-1], abs=1e-3)
    assert curve(child, library) == with_steps([unchanged] * 3, library, after=3)
    assert child.record["kept"] == unchanged


@each_library
def test_a_new_learning_rate_beats_the_saved_one(train, library):
    train("trial", epochs=2)

    attempt = train("trial", epochs=3, rate=1e-6)

    assert attempt.record["rates"] == [pytest.approx(1e-6)]


@pytest.mark.parametrize("library", ["lightning", "transformers"])
def test_a_longer_training_gets_the_longer_schedule(train, library):
    twin = train("twin", epochs=4, is_scheduled=True)
    train("trial", epochs=2, is_scheduled=True)

    attempt = train("trial", epochs=4, is_scheduled=True)

    assert attempt.record["rates"] == pytest.approx(twin.record["rates"][2:])


@pytest.mark.parametrize(
    ("library", "more"),
    [
        ("lightning", {"max_epochs": None, "max_steps": 18, "val_check_interval": 2}),
        ("transformers", {"max_steps": 18, "save_strategy": "steps", "save_steps": 3}),
    ],
)
def test_training_by_steps(train, library, more):
    twin = train("twin", more=more)
    train("trial", more=more, killed_in_file=3 if library == "lightning" else 4)

    attempt, rerun = train("trial", more=more), train("trial", more=more)

    assert curve(twin, library)[-1][0] == 18
    assert 0 < len(attempt.record["trained"]) < len(twin.record["trained"])
    assert rerun.record["trained"] == []
    assert_same(attempt, twin, library)
    assert_same(rerun, twin, library)


@pytest.mark.parametrize("library", BOOSTERS)
def test_an_estimator_resumes(train, library):
    metric = "binary_logloss" if library == "lightgbm" else "logloss"
    twin = train("twin", "estimator", epochs=30)
    train("trial", "estimator", epochs=30, killed_in_epoch=3)

    attempt = train("trial", "estimator", epochs=30)

    assert b"Resuming" in attempt.log
    assert attempt.record["returned"] == pytest.approx(twin.record["returned"], rel=1e-12)
    stepped = [value for step, value in attempt.curve(metric) if step]
    assert stepped == pytest.approx(twin.record["curve"], rel=1e-12)


@pytest.mark.parametrize("library", BOOSTERS)
def test_cross_validation_reports_the_mean_and_refuses_to_checkpoint(train, library):
    attempt = train("trial", "cross_validate", checkpoint=False)

    metric = "binary_logloss" if library == "lightgbm" else "test-logloss-mean"
    assert attempt.curve(metric) == with_steps(attempt.record["curve"], library)
    assert b"Leave out checkpoint=" in train("trial", "cross_validate", fails=True).log


@pytest.mark.parametrize("library", BOOSTERS)
def test_a_booster_with_fewer_rounds_than_its_checkpoint(train, library):
    train("trial")

    assert_same(train("trial", epochs=3), train("twin", epochs=3), library)


def two_ranks():
    with socket.create_server(("127.0.0.1", 0)) as server:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1])}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    return [shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]


@pytest.mark.parametrize(
    ("library", "more"),
    [
        ("lightning", {"devices": 2, "strategy": "ddp", "accelerator": "cpu"}),
        ("transformers", {"use_cpu": True, "per_device_train_batch_size": 16}),
    ],
)
def test_two_ranks_report_once_and_resume_together(train, library, more):
    twin = train("twin", replicas=two_ranks(), epochs=4, more=more)
    train("trial", replicas=two_ranks(), epochs=2, more=more)

    attempt = train("trial", replicas=two_ranks(), epochs=4, more=more)

    assert curve(twin, library) == with_steps(twin.record["curve"], library)
    assert attempt.record["trained"] == [3, 4]
    assert_same(attempt, twin, library)


@pytest.mark.parametrize("library", ["keras", *BOOSTERS])
def test_another_replica_than_the_first_is_silent(train, library):
    attempt = train("trial", replicas=[{"RANK": "1"}], checkpoint=False, epochs=1)

    assert b"[pykatib]" not in attempt.log
