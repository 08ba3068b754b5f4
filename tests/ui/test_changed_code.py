"""The UI does not go on with an Experiment whose code has been edited."""

from tests.scenarios.manifests import experiment


def test_a_larger_budget_is_refused_until_the_edit_is_undone(katib, start_ui):
    script = katib.folder / "t.sh"
    script.write_text("echo loss=1")
    katib("run", katib.write(experiment("sh t.sh", "12", maxTrialCount=1)))
    script.write_text("echo loss=9")
    ui, path = start_ui(), "experiments/default/search"

    refusal = ui.api.patch(f"{path}/budget", json={"maxTrialCount": 2})
    script.write_text("echo loss=1")
    ui.api.patch(f"{path}/budget", json={"maxTrialCount": 2}).raise_for_status()

    assert refusal.status_code == 409 and "t.sh changed" in refusal.text
    ui.wait_for(path, state="Succeeded", finished=2)
