"""The files on a trial's page, over a state folder."""

import io
import stat
import zipfile
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from tests.cli.conftest import Katib
from tests.scenarios.manifests import experiment
from tests.ui.conftest import Ui
from tests.waiting import wait_until

MARKUP = '<img src=x onerror=alert(1)> "é"&path=a#.html'
WRITES = rf"""
echo curve > plot.txt
cd "$KATIB_TRIAL_DIR"
mkdir step-2
head -c 30000000 /dev/zero > step-2/model.pt
echo '<script>alert(1)</script>' > '{MARKUP}'
echo odd > "$(printf '..\\a\r\nb\377')"
ln -s step-2 last
ln -s /etc/passwd data
echo loss=1
"""
ODD = r"..\\a\r\nb\udcff"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    katib = Katib(tmp_path_factory.mktemp("downloads"))
    katib("run", katib.write(experiment(WRITES)))
    ui = Ui(katib.start("ui", "--port=0"))
    (ui.folder,) = katib.folder.glob(".katib/trials/default/*")
    ui.trial = f"trials/default/{ui.folder.name}"
    yield ui
    ui.stop()


def test_the_page_lists_names_as_text_and_downloads_them(served, page):
    page.goto(served.url + served.trial)
    rows = page.locator("#files li > :first-child")
    expect(rows).to_have_text([ODD, MARKUP, "last → step-2", "plot.txt", "step-2/model.pt"])
    expect(page.locator("#files")).to_contain_text("data is left out")

    with page.expect_download() as one:
        page.get_by_role("link", name=MARKUP).click()
    with page.expect_download() as whole:
        page.get_by_role("link", name="Download all").click()

    assert one.value.path().read_text() == "<script>alert(1)</script>\n"
    assert whole.value.suggested_filename == f"{served.folder.name}.zip"
    assert page.url == served.url + served.trial
    (served.folder / "files/later").touch()
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#files")).to_contain_text("later")
    (served.folder / "files/later").unlink()


def test_a_download_is_an_attachment_whatever_its_name(served):
    reply = served.api.get(f"{served.trial}/download", params={"path": ODD})

    assert (reply.text, reply.headers["Content-Length"]) == ("odd\n", "4")
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.headers["Content-Disposition"] == (
        "attachment; filename*=UTF-8''..%5C%5Ca%5Cr%5Cnb%5Cudcff"
    )


@pytest.mark.parametrize("path", ["../../../../objects.db", "/etc/passwd", "data", "last/model.pt"])
def test_only_listed_files_are_sent(served, path):
    assert served.api.get(f"{served.trial}/download", params={"path": path}).status_code == 404


def test_the_archive_has_every_file_and_no_way_out(served):
    archive = zipfile.ZipFile(io.BytesIO(served.api.get(f"{served.trial}/download").content))

    names = ["..%%a%r%nb%udcff", MARKUP, "last", "plot.txt", "step-2/model.pt"]
    assert archive.namelist() == names
    assert archive.read("step-2/model.pt") == bytes(30_000_000)
    assert stat.S_ISLNK(archive.getinfo("last").external_attr >> 16)


def test_a_download_that_is_cut_short_fails_and_a_dropped_one_is_closed(served):
    model = served.folder / "files/step-2/model.pt"
    request = "GET", f"{served.trial}/download?path=step-2/model.pt"
    descriptors = served.folder / f"/proc/{served.process.pid}/fd"

    def is_open():
        for link in descriptors.iterdir():
            with suppress(FileNotFoundError):  # It was closed meanwhile.
                if link.readlink() == model.resolve():
                    return True
        return False

    with served.api.stream(*request):
        assert is_open()
    wait_until(lambda: not is_open())

    with served.api.stream(*request) as reply:
        model.write_bytes(b"")
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
    model.write_bytes(bytes(30_000_000))
