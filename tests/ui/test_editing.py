"""The Edit action, in real Chromium."""

import yaml
from playwright.sync_api import expect

from tests.scenarios.manifests import experiment


def test_an_ended_experiment_is_widened_and_a_refused_edit_starts_warm(ui, page):
    path = ui.create(search := experiment('echo "loss=$1"', ["2"]))
    ui.wait_for(path, state="Succeeded")
    stale = ui.api.put(path, json={"yaml": yaml.safe_dump(search), "generation": 7})
    assert (stale.status_code, "edited meanwhile" in stale.text) == (409, True)
    page.goto(ui.link)
    page.goto(f"{ui.url}{path}")

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Values, with commas between").fill("1")
    expect(page.locator("[data-field=maxTrialCount]")).to_contain_text("will stay ended")
    page.get_by_label("Trials in all").fill("2")
    page.get_by_role("button", name="Save and go on").click()

    expect(page.locator("#best .values")).to_have_text("x1")
    expect(page.locator("#trial-rows tr[data-trial]")).to_have_count(2)
    assert ui.get(path)["columns"][1]["values"] == ["1", "2"]

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Direction").select_option("maximize")
    expect(page.locator("[data-field=direction]")).to_contain_text("could not be compared")
    page.get_by_role("button", name="Start as search-2 under auto, warm from this one").click()

    expect(page.locator("#head-start")).to_contain_text("from search")
