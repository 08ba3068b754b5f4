"""Runs TensorBoard in a thread of this process."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensorboard import program
from tensorboard.backend.application import TensorBoardWSGIApp
from werkzeug import Request, Response
from werkzeug.serving import make_server

from pykatib._export.live_data import LiveData

# TensorBoard reloads only if a setting in the browser says so. This page makes that the default.
START_PAGE = "live"
_START = """<!doctype html><title>TensorBoard</title><script>
try {
  const key = "_tb_global_settings";
  localStorage[key] = JSON.stringify({autoReload: true, ...JSON.parse(localStorage[key] ?? "{}")});
} finally {
  location.replace("./");
}
</script>"""
_WRONG_HOST = "Use localhost or an address, or start `katib tensorboard` with --allowed-host NAME."


@contextmanager
def serving(
    listener: socket.socket, data: LiveData, title: str, knows_host: Callable[[str], bool]
) -> Iterator[None]:
    """Serve until the block ends. Only hosts that are known get answers, against DNS rebinding."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    board = program.TensorBoard()
    board.configure(logdir=title, window_title=title)
    tensorboard = TensorBoardWSGIApp(
        board.flags, board.plugin_loaders, data, board.assets_zip_provider, data.event_files
    )

    @Request.application
    def app(request: Request) -> Any:
        if not knows_host(request.headers.get("Host", "")):
            return Response(_WRONG_HOST, 421)
        if request.path == f"/{START_PAGE}":
            return Response(_START, mimetype="text/html")
        return tensorboard

    host, port, *_ = listener.getsockname()
    server = make_server(host, port, app, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
