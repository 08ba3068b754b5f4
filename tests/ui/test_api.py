"""The JSON API and its guards, over a state folder that is only read."""

import csv
import io
import re

import pytest
import yaml

from tests.scenarios.manifests import experiment
from tests.ui.odd_state import MARKUP

MARKED = "experiments/default/marked"
DRAFT = {"yaml": yaml.safe_dump(experiment("true", name="new"))}


def numbers(page):
    return [trial["number"] for trial in page["trials"]]


def test_overview_has_the_best_the_causes_and_a_hint(odd_ui):
    overview = odd_ui.get(MARKED)

    assert (overview["best"]["trial"], overview["best"]["value"]) == ("marked-1", "-2")
    assert set(overview["history"]) == {-2}, "the failed trial's -100 is no result"
    assert {group["example"] for group in overview["failures"]} == {"marked-15", "marked-16"}
    assert overview["hints"] == [
        "2 of the 3 best trials have lr at or near its limit of 0.001. "
        "A lower value may do better still."
    ]
    assert odd_ui.get("experiments/default/katib")["best"]["value"] == "0.7"
    assert odd_ui.get("experiments/default/cut")["counts"] == {"Interrupted": 1}
    assert odd_ui.get("trials/default/cut-a")["state"] == "Interrupted"


def test_flags_to_copy_have_the_default_of_an_inactive_parameter(odd_ui):
    page = odd_ui.stranger.get("trials/default/trade-2")

    assert 'data-copy="--x=adam --momentum=0"' in page.text
    assert 'data-copy="{&#34;x&#34;: &#34;adam&#34;}"' in page.text


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"size": 3}, [1, 2, 3]),
        ({"size": 3, "sort": "-best"}, [13, 12, 11]),
        ({"size": 5, "page": 99}, [15, 14]),
        ({"size": 2, "sort": "-p.lr"}, [17, 16]),
        ({"where": "objective:7.."}, [10, 11, 12, 13]),
        ({"where": ["p.lr:..0.01", f"p.{MARKUP}:a:b"]}, [2, 5]),
        ({"where": ["p.lr:0.001", "p.lr:0.0015"]}, [1, 2]),
        ({"state": ["Failed", "Killed"], "sort": "number"}, [15, 17]),
        ({"q": "MARKED-17"}, [17]),
    ],
)
def test_trials_are_filtered_sorted_and_paged(odd_ui, query, expected):
    assert numbers(odd_ui.get(f"{MARKED}/trials", **query)) == expected


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (f"{MARKED}/trials?where=p.lrr:1..2", 400, 'Did you mean "p.lr"'),
        (f"{MARKED}/trials?where=p.lr:a..b", 400, "needs numbers"),
        (f"{MARKED}/trials?sort=nmber", 400, 'Did you mean "number"'),
        (f"{MARKED}/trials?size=0", 422, "size:"),
        ("experiments/default/none", 404, 'no Experiment "none"'),
        ("trials/No%20Such/a", 404, "no namespace"),
    ],
)
def test_bad_requests_are_explained(odd_ui, path, status, words):
    reply = odd_ui.api.get(path)

    assert reply.status_code == status
    assert words in reply.json()["message"]


def test_an_export_holds_no_formula_and_matches_the_command(odd_ui, katib):
    exported = odd_ui.api.get(f"{MARKED}/export").text

    first = next(csv.DictReader(io.StringIO(exported)))
    assert (first[f"metric.{MARKUP}"], first[f"parameter.{MARKUP}"]) == ("-2", "'=1+1")
    state = re.search(r'class="place" title="(.*?)"', odd_ui.stranger.get("/").text)[1]
    assert katib("export", "marked", "--state", state).stdout.splitlines() == exported.splitlines()
    assert odd_ui.get(f"{MARKED}/export", format="json")[0]["parameters"][MARKUP] == "=1+1"


def test_a_page_that_is_up_to_date_is_sent_nothing(odd_ui):
    regions = re.findall(r'id="(\w+)" data-region="(\w+)"', odd_ui.stranger.get(MARKED).text)
    held = {"Katib-Regions": ",".join(map("=".join, regions))}

    assert odd_ui.stranger.get(MARKED, headers=held).json()["regions"] == {}
    resorted = odd_ui.stranger.get(f"{MARKED}?sort=name", headers=held).json()["regions"]
    assert "trials" in resorted
    assert "best" not in resorted


@pytest.mark.parametrize("token", [None, "wrong"])
def test_changes_take_the_token(odd_ui, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    send = odd_ui.stranger.request
    cut = "api/v1/experiments/default/cut"

    assert send("GET", cut, headers=headers).status_code == 200
    for method, path, body in [
        ("POST", "api/v1/experiments", DRAFT),
        ("PATCH", f"{cut}/budget", {"maxTrialCount": 9}),
        *(("POST", f"{cut}/{verb}", None) for verb in ("suspend", "resume", "stop")),
        ("DELETE", cut, None),
        ("POST", "session", {"token": "wrong"}),
    ]:
        assert send(method, path, json=body, headers=headers).status_code == 401, path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 421),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_sites_are_refused_even_with_the_token(odd_ui, headers, status):
    assert odd_ui.api.post("experiments", json=DRAFT, headers=headers).status_code == status


def test_every_reply_forbids_foreign_scripts(odd_ui):
    for path in ("", "nothing", "static/logo.svg", "api/v1/experiments"):
        policy = odd_ui.stranger.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'; script-src 'self';" in policy


def test_what_cannot_be_done_says_why(odd_ui):
    def refusal(method, path, body=None):
        reply = odd_ui.api.request(method, path, json=body)
        return f"{reply.status_code} {reply.json()['message']}"

    assert refusal("POST", f"{MARKED}/stop").startswith("409 marked has already ended")
    assert "Run its file again" in refusal("POST", "experiments/default/cut/resume")
    assert refusal("PATCH", f"{MARKED}/budget", {"maxTrials": 1}).startswith("422 maxTrials")
    assert refusal("POST", "experiments", {"yaml": "a: ["}).startswith("422")
    taken = {"yaml": yaml.safe_dump(experiment("true", name="marked"))}
    assert refusal("POST", "experiments", taken).startswith('422 metadata.name: "marked" is taken')
    assert refusal("POST", "experiments", {"yaml": "#" * 4_000_000}).startswith("413")


def test_openapi_types_every_route(odd_ui):
    paths = odd_ui.get("openapi.json")["paths"]

    reply = paths["/api/v1/experiments/{namespace}/{name}"]["get"]["responses"]["200"]
    assert reply["content"]["application/json"]["schema"]["$ref"].endswith("/Overview")
    assert all(path.startswith("/api/v1/") for path in paths)
