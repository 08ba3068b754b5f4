"""The example notebook, in a real kernel."""

import re

import nbformat
from nbclient import NotebookClient

from tests.cli.conftest import ROOT


class WatchingClient(NotebookClient):
    """Keeps each version of an output that is updated in place."""

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            self.updates.append(msg["content"]["data"]["text/html"])
        return super().process_message(msg, cell, cell_index)


def test_notebook_goes_from_a_live_search_to_plots_and_the_model(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples/python/notebook.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "commit it without outputs"
    client = WatchingClient(
        notebook, resources={"metadata": {"path": tmp_path}}, coalesce_streams=True
    )
    client.updates = []

    client.execute()

    def shown(source, kind):
        outputs = (output for cell in cells if source(cell.source) for output in cell.outputs)
        return [output.data[kind] for output in outputs if kind in output.get("data", {})]

    (progress,) = (h for h in shown(lambda s: "tune(" in s, "text/html") if "<progress" in h)
    assert progress == client.updates[-1] and "10/10 trials" in progress
    assert any(">Running</td>" in update for update in client.updates)
    (summary,) = shown(lambda source: source == "run", "text/html")
    assert summary.count("★") == 1 and "<th>weights</th>" in summary
    figures = shown(lambda source: ".plot(" in source, "application/vnd.plotly.v1+json")
    assert len(figures) == 6 and all(figure["data"] for figure in figures)
    reported, loaded = re.fullmatch(
        r"reported=(.+) loaded=(.+)\n", cells[-1].outputs[0].text
    ).groups()
    assert reported == loaded and float(loaded) > 0.9
