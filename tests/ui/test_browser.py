"""What a person does, in real Chromium. Each page fails on a console error or a second host."""

import csv
import re

import pytest
from playwright.sync_api import expect

from katib_ui.web.pages import TABS
from tests.cli.conftest import in_one_folder
from tests.scenarios.manifests import experiment
from tests.ui.conftest import watched_page
from tests.ui.odd_state import MARKUP
from tests.waiting import wait_until

TABS_OF_ONE_OBJECTIVE = {view: title for view, title in TABS.items() if view != "pareto"}
TRAINER = """\
echo "training with $1"
[ "$1" = 4 ] && { echo "out of luck" >&2; exit 7; }
echo loss=100; echo "loss=$(( ($1 - 2) * ($1 - 2) ))"
"""


def rows(page):
    return page.locator("#trial-rows tr[data-trial]")


def drawn(page):
    expect(page.locator("[aria-busy]:visible")).to_have_count(0)


def test_from_the_form_to_the_deletion(ui, katib, page):
    (katib.folder / "train.sh").write_text(TRAINER)
    page.goto(ui.link)
    expect(page.get_by_text("No Experiments yet")).to_be_visible()
    assert "token" not in page.url

    page.get_by_role("link", name="New Experiment").click()
    page.get_by_label("Name", exact=True).first.fill("bowl")
    page.get_by_role("button", name="Add a parameter").click()
    page.get_by_role("button", name="Remove this parameter").first.click()
    parameter = page.get_by_role("group", name="Parameter")
    parameter.get_by_label("Name").fill("x")
    parameter.get_by_label("Type").select_option("int")
    parameter.get_by_label("Min").fill("9")
    parameter.get_by_label("Max").fill("5")
    page.get_by_label("Algorithm").select_option("grid")
    page.get_by_label("Kind of job").select_option("TFJob")
    expect(parameter).to_contain_text("Put ${trialParameters.x} in the command.")
    page.get_by_label("Command").fill("sh train.sh ${trialParameters.x}")
    page.get_by_role("button", name="Create and start").click()
    # Until the answer comes, the page shows the problems of the last check.
    expect(parameter.locator("[aria-invalid]:focus")).to_have_attribute("name", "min")
    expect(parameter.locator(".problem.error")).to_have_text([re.compile("9")])
    parameter.get_by_label("Min").fill("0")
    page.get_by_role("button", name="Create and start").click()

    expect(page.locator("#state")).to_have_text("Succeeded")
    expect(page.locator("#best-value")).to_have_text(re.compile(r"^0(\.0)?$"))
    expect(page.locator("#best .values")).to_have_text("x2")
    expect(rows(page)).to_have_count(6)
    expect(page.locator("#history .scatterlayer .point")).to_have_count(5 + 1)

    # The axis runs from 0 at the bottom to 5, so its upper half holds 3, 4 and 5.
    grip = page.locator('[data-column="p.x"] .grip')
    grip.hover()
    box = grip.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"], steps=3)
    page.mouse.up()
    expect(page.locator("#matching")).to_have_text("3 of 6 trials")
    page.reload()
    expect(rows(page).locator("td:nth-child(6)")).to_have_text(["3", "5", "4"])
    expect(page.locator('[data-column="p.x"] .brush')).to_be_visible()

    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    exported = csv.DictReader(download.value.path().read_text().splitlines())
    assert [(row["x"], row["loss"] and float(row["loss"])) for row in exported] == [
        ("3", 1),
        ("5", 9),
        ("4", ""),
    ]

    rows(page).nth(0).get_by_role("checkbox").check()
    rows(page).nth(1).get_by_role("checkbox").check()
    page.get_by_role("link", name="Compare 2").click()
    expect(page.get_by_role("row", name=re.compile("^x")).get_by_role("cell")).to_have_text(
        ["3", "5"]
    )
    expect(page.locator("#curves .scatterlayer .trace")).to_have_count(2)
    page.get_by_role("link", name="bowl", exact=True).click()

    expect(page.locator(".notice.bad")).to_contain_text(
        "1 of 6 trials: worker-0 exited with code 7"
    )
    page.get_by_role("link", name="See the logs").click()
    expect(page.locator("#cause")).to_contain_text("exited with code 7")
    expect(page.locator(".log")).to_contain_text("training with 4")
    expect(page.locator(".log")).to_contain_text("out of luck")

    page.get_by_role("link", name="bowl", exact=True).click()
    # A request of the plots that came after the deletion would log an error.
    expect(page.locator("#history .scatterlayer .point")).to_have_count(5 + 1)
    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Cancel").click()
    assert len(ui.get("experiments")) == 1
    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Delete it").click()
    expect(page.get_by_text("No Experiments yet")).to_be_visible()
    assert list(katib.folder.glob(".katib/trials/*/*")) == []


def test_a_running_experiment_updates_in_place_and_obeys_its_buttons(ui, katib, page):
    def step(number):
        return f'echo "loss={number}$1"; until [ -e "go-$1-{number}" ]; do sleep 0.1; done'

    path = ui.create(
        in_one_folder(experiment(f"{step(2)}; {step(1)}", "123", parallelTrialCount=1))
    )
    page.goto(ui.link)
    page.goto(f"{ui.url}{path}?view=curves")
    expect(page.locator("#view-curves .scatterlayer .point")).to_have_count(1)
    (first,) = ui.get(f"{path}/trials")["trials"]
    x = first["parameters"]["x"]

    rows(page).get_by_role("link").click()
    expect(page.locator(".log")).to_have_text(f"loss=2{x}")
    (katib.folder / f"go-{x}-2").touch()
    expect(page.locator(".log")).to_contain_text(f"loss=1{x}")
    expect(page.locator("#curves .scatterlayer .point")).to_have_count(2)
    page.go_back()

    page.get_by_role("button", name="Suspend").click()
    expect(page.locator("#state")).to_have_text("Suspended")
    drawn(page)
    page.set_viewport_size({"width": 1280, "height": 500})
    rows(page).get_by_role("checkbox").check()
    expect(page.locator("#compare")).to_have_text("Compare 1")
    rows(page).get_by_role("link").select_text()
    top = rows(page).bounding_box()["y"]
    (katib.folder / f"go-{x}-1").touch()
    expect(rows(page)).to_contain_text("Succeeded")
    expect(rows(page).get_by_role("checkbox")).to_be_checked()
    assert page.evaluate("getSelection().toString()") == first["name"]
    assert rows(page).bounding_box()["y"] == pytest.approx(top, abs=2)

    page.get_by_role("button", name="Budget").click()
    page.get_by_label("Trials at a time").fill("2")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Resume").click()
    expect(rows(page).filter(has_text="Running")).to_have_count(2)
    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_role("button", name="Stop it").click()
    expect(page.locator("#state")).to_have_text("Succeeded")
    expect(rows(page).filter(has_text="Killed")).to_have_count(2)
    page.get_by_role("button", name="Resume").click()
    page.get_by_label("Trials in all").fill("3")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#budget-dialog .problem")).to_contain_text("Raise it above 3")
    page.get_by_role("button", name="Cancel").first.click()
    page.errors[:] = [error for error in page.errors if "409" not in error]

    ui.stop()
    expect(page.get_by_role("alert").first).to_contain_text("The server does not answer")
    page.goto("about:blank")
    page.errors[:] = [error for error in page.errors if "net::ERR_" not in error]


@pytest.mark.parametrize("path", ["", "new", "experiments/default/trade"])
def test_controls_wait_for_the_script_that_answers_them(odd_ui, page, path):
    page.goto(odd_ui.link)
    held = []
    page.route("**/static/dom.js", lambda route: held.append(route))
    page.goto(odd_ui.url + path, wait_until="commit")
    expect(page.locator("#toast")).to_be_attached()  # The page's last element.
    enabled = page.locator(":is(button, input, select, textarea):enabled")
    assert enabled.count() == 0

    wait_until(lambda: page.title() and held)  # Playwright routes only within its own calls.
    held[0].continue_()
    expect(enabled.first).to_be_visible()


@pytest.mark.parametrize("script", ["plots/history.js", "vendor/idiomorph-*.js"])
def test_a_page_whose_script_is_lost_says_so(odd_ui, page, script):
    page.goto(odd_ui.link)
    page.route(f"**/static/{script}", lambda route: route.abort())
    page.goto(f"{odd_ui.url}experiments/default/trade")
    notice = page.get_by_role("alert").filter(has_text="did not load")
    expect(notice).to_be_visible()

    page.unroute_all()
    with page.expect_navigation():
        notice.get_by_role("link", name="Reload").click()
    page.errors.clear()
    drawn(page)
    expect(notice).to_be_hidden()


def test_yaml_gets_the_errors_of_katib_validate(odd_ui, katib, page):
    page.goto(f"{odd_ui.url}new?origin=stdout")
    expect(page.get_by_role("button", name="Create and start")).to_be_disabled()
    page.get_by_label("Trials in all").fill("7")
    page.get_by_role("button", name="YAML").click()
    editor = page.get_by_label("The Experiment's YAML")
    expect(editor).to_have_value(re.compile("maxTrialCount: 7"))
    text = editor.input_value().replace("random", "randm").replace("minimize", "least")
    editor.fill(text)

    (katib.folder / "file.yaml").write_text(text)
    reported = katib("validate", "file.yaml", expect=2).stderr
    lines = [f"Line {n}{rest}" for n, rest in re.findall(r"yaml:(\d+): error: (.*)", reported)]
    assert len(lines) == 2
    expect(page.locator("#problems li")).to_have_text(lines)
    page.get_by_role("button", name="Form").click()
    expect(page.locator('[data-field="algorithm"] .problem')).to_contain_text('mean "random"')


def test_markup_stays_text_in_every_view_under_a_prefix(odd_ui, page):
    page.goto(f"{odd_ui.url}katib")
    page.get_by_role("link", name="marked").click()
    assert "/katib/experiments/" in page.url
    for view, title in TABS_OF_ONE_OBJECTIVE.items():
        page.get_by_role("link", name=title).click()
        expect(page.locator(f"#tab-{view}")).to_have_attribute("aria-current", "page")
        drawn(page)
        if view == "parameters":
            expect(page.locator("#slice-1 .xtitle")).to_have_text(MARKUP)
            expect(page.locator(".shares > span").first).to_have_text("lr")
        expect(page.locator('main img, main a[*|href="/x"]')).to_have_count(0)
    page.locator("#history .scatterlayer .point").nth(5).hover(force=True)
    expect(page.locator("#history .hovertext")).to_contain_text(f"{MARKUP} = 3")


def test_the_front_is_plotted_and_leads_to_its_trials(odd_ui, page):
    def plotted(plot):
        drawn(page)
        pairs = "plot => plot.data.map(({name, x, y}) => [name ?? '', [x, y]])"
        return dict(page.locator(plot).evaluate(pairs))

    page.goto(f"{odd_ui.url}experiments/default/trade")
    traces = plotted("#pareto")
    assert traces["Pareto front"] == [[1, 2, 4], [10, 20, 40]]
    assert (traces["Dominated"], traces["Infeasible"]) == ([[3], [15]], [[0.5, 0.7], [50, 60]])
    assert page.evaluate("document.getElementById('history-plot').data.at(-2).y") == [2, 1, 1]
    expect(page.locator("#front-size")).to_have_text("3")
    expect(page.locator("#head-start")).to_contain_text("Borrows 13 trials from marked")
    expect(page.locator("#t-trade-2 .inactive")).to_be_visible()
    expect(page.locator("#t-trade-1 span.broken")).to_have_text("9 > 8")
    expect(rows(page).get_by_role("img", name="On the Pareto front")).to_have_count(3)

    page.get_by_role("link", name="Show only the front").click()
    expect(rows(page).get_by_role("link")).to_have_text(["trade-3", "trade-2", "trade-4"])
    page.get_by_role("link", name="Parallel coordinates").click()
    expect(page.locator('[data-column="p.momentum"]')).to_contain_text("inactive")
    page.get_by_role("link", name="Pareto front").click()
    page.get_by_label("Up").select_option("memory")
    expect(page.locator("#pareto .ytitle")).to_have_text("memory")
    page.locator("#pareto .scatterlayer .trace").last.locator(".point").nth(1).hover(force=True)
    expect(page.locator("#pareto .hovertext")).to_contain_text("trade-2")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".title")).to_contain_text("trade-2SucceededPareto front")
    expect(page.locator("#side .inactive")).to_be_visible()


def test_the_keyboard_brushes_an_axis(odd_ui, page):
    page.goto(f"{odd_ui.url}experiments/default/marked")
    page.get_by_role("slider", name="Lowest lr").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("PageDown")
    page.keyboard.press("PageDown")
    # Half of the log axis ends at 0.0316, which 0.001 * 1.5 ** 8 is the last to stay below.
    expect(page.locator("#matching")).to_have_text("9 of 17 trials")
    page.keyboard.press("Escape")
    expect(page.locator("#matching")).to_have_text("17 trials")


def test_odd_experiments_have_whole_pages_on_a_dark_phone(odd_ui, browser):
    shown = {
        "": "interrupted",
        "experiments/default/katib": "0.7",
        "experiments/default/nas": "Genotype",
        "experiments/default/invalid": "spec.algorithm: is missing",
        "experiments/default/cut": "Nothing is running it",
        "experiments/default/bound": "No trial is within the constraints",
        "trials/default/nas-a": "Genotype",
        "new?origin=default/nas": "more than the form can show",
        "new?origin=default/invalid": "to mend",
    }
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with watched_page(browser, **phone) as page:
        for path, words in shown.items():
            page.goto(odd_ui.url + path)
            expect(page.locator("main")).to_contain_text(words, ignore_case=True)
            drawn(page)
            for view in TABS_OF_ONE_OBJECTIVE if path.startswith("experiments/default/nas") else ():
                page.locator(f"#tab-{view}").click()
                drawn(page)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
