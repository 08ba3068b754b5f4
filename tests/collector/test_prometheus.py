import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from katib_api.metrics.scoring import score
from katib_collector.prometheus import pause_after, samples
from tests.waiting import wait_until


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        is_right = (self.path, self.headers["X-Team"]) == ("/values", "red")
        body = self.server.body
        self.send_response(200 if is_right else 404)
        self.end_headers()
        self.wfile.write(body)
        self.server.served.append(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.body, server.served = b"", []
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def scrape(endpoint, pod, db_manager, start_thread):
    """Serves each page until it has been written down, then ends the attempt and scores it."""

    def scrape(*pages, path="/values"):
        pod.begin_attempt()
        start_thread(
            f"--scrape-folder={pod.run_folder}",
            f"--scrape-port={endpoint.server_port}",
            f"--scrape-path={path}",
            "--scrape-header=X-Team:red",
        )
        for page in pages:
            endpoint.body = page
            wait_until(lambda page=page: endpoint.served.count(page) >= 2)
        pod.exit()
        return score(db_manager.wait_until_closed(), ["loss"], "min")

    return scrape


def test_samples():
    lines = [
        b"# TYPE loss gauge\n",
        b"loss 7.5e-05 1700000000000\n",
        b'loss{split="a} \\" b",x="1"} +Inf\r\n',
        b"acc{} 1\n",
        b"cut_short 0.1",
        b"the_rest_of_it 2\n",
    ]
    assert list(samples(lines)) == [
        ("loss", "7.5e-05"),
        ('loss{split="a} \\" b",x="1"}', "+Inf"),
        ("acc", "1"),
    ]


def test_a_gauge_counts_once_it_is_set_and_once_for_each_value(scrape, db_manager):
    result = scrape(b"loss 0.0\n", b"loss 0.5\n")
    assert (result.objective_value, db_manager.values()) == ("0.5", ["0.5"])
    assert ["just before the trainer's exit" in warning for warning in result.warnings] == [True]


def test_a_name_with_labels_is_suggested_and_not_guessed(scrape):
    result = scrape(b'loss{split="val"} 0.5\nprocess_open_fds 9\n')
    assert 'The nearest is "loss{split="val"}"' in result.message


def test_an_endpoint_that_never_answers_rightly_is_named(scrape):
    assert "/other (HTTP status 404)" in scrape(b"loss 1\n", path="/other").message


@pytest.mark.parametrize(
    ("has_changed", "scrape_seconds", "pause"),
    [(False, 0.001, 0.1), (False, 0.01, 0.5), (False, 3, 1), (True, 0.001, 1)],
)
def test_the_next_value_is_watched_for_as_closely_as_is_cheap(has_changed, scrape_seconds, pause):
    assert pause_after(has_changed, scrape_seconds) == pytest.approx(pause)
