import json
import re
import signal
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import httpx
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from katib_controller.manager.last_good_config import ANNOTATION
from tests.signals import signal_without_waking
from tests.waiting import wait_until

BROKEN = "init:\n  controller:\n    trialResources: [Job]\n"
FOLLOWING = ("--config=config.yaml", "--config-map=config", "--lease=lease", "--collector-image=x")


@pytest.mark.parametrize("service", ["suggestion", "db-manager"])
def test_service_listens_on_loopback_and_stops_cleanly(katib, service):
    process = katib.start(service, "--port", 0)
    line = next(line for line in process.stderr if "listening" in line)
    assert json.loads(line).keys() == {"time", "level", "logger", "message"}
    address, port = re.search(r"127\.0\.0\.1:(\d+)", line).group(0, 1)

    with grpc.insecure_channel(address) as channel:
        health = HealthStub(channel).Check(HealthCheckRequest(), timeout=60)
    taken = katib(service, "--port", port, expect=2)
    signal_without_waking(process, signal.SIGTERM)

    assert health.status == HealthCheckResponse.SERVING
    assert f"Cannot listen on {address}" in taken.stderr
    katib.finish(process, expect=0)


def test_controller_names_a_mistake_in_its_configuration(katib):
    (katib.folder / "config.yaml").write_text(BROKEN)

    result = katib("controller", "--config", "config.yaml", expect=2)

    assert "config.yaml:3" in result.stderr and "Job.v1.batch" in result.stderr


@pytest.fixture
def lease(katib):
    """Another replica's, on an API server that has nothing else."""
    held = {
        "metadata": {"name": "lease", "resourceVersion": "1"},
        "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(held).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": address}}],
        }
        katib.environment |= {"KUBECONFIG": katib.write(kubeconfig), "no_proxy": "127.0.0.1"}
        yield held
        server.shutdown()


def test_controller_with_a_broken_config_runs_unready_on_the_last_good_one(katib, lease):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    good = f'init: {{controller: {{healthzAddr: ":{port}"}}}}'
    (katib.folder / "config.yaml").write_text(BROKEN)
    assert "config.yaml:3" in katib("controller", *FOLLOWING, expect=2).stderr
    lease["metadata"]["annotations"] = {ANNOTATION: good}

    def probe():
        assert process.poll() is None, process.stderr.read()
        with suppress(httpx.ConnectError):
            return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False, timeout=60)

    process = katib.start("controller", *FOLLOWING, "--metrics-port=0")
    readiness = wait_until(probe)
    (katib.folder / "config.yaml").write_text(good)

    assert readiness.status_code == 503 and "config.yaml:3" in readiness.text
    assert "last good katib-config" in katib.finish(process, expect=0).stderr
