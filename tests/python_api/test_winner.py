"""Early stopping with a function, whose result is its last value."""

import time

import pykatib


def test_a_trial_stopped_on_its_easiest_fold_neither_wins_nor_reaches_the_goal(tmp_path):
    def train(gap):
        """Yields the running mean over five folds, of which the first is the easiest."""
        folds = [0.1 + gap] + [0.6 + gap] * 4
        for done in range(1, 6):
            yield round(sum(folds[:done]) / done, 6)
            time.sleep(600 if gap > 0.1 else 0)

    gaps = [0.0, 0.01, 0.02, 0.2]
    run = pykatib.tune(
        train,
        {"gap": gaps},
        minimize="loss",
        goal=0.4,
        algorithm="grid",
        early_stopping="asha",
        parallel_trials=1,
        initial_trials=[{"gap": gap} for gap in gaps],
        state=tmp_path,
        progress=False,
    )

    stopped = run.trials[-1]
    assert (run.best.parameters, run.best.value, run.best.partial) == ({"gap": 0.0}, 0.5, False)
    assert (stopped.state, stopped.value, stopped.partial) == ("EarlyStopped", 0.3, True)
    assert "goal" not in run.message
