"""The Kubernetes client's credentials and transport, against a fake API server on loopback."""

import asyncio
import json
import os
import shutil
import ssl
import subprocess
import sys
from contextlib import aclosing, closing

import pytest
from aiohttp import web
from kubernetes.config.incluster_config import InClusterConfigLoader

from katib_api.kube import credentials
from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import EVERYTHING, ClusterError, Key, Refused
from katib_api.kube.port_forward import PORT_FORWARD_PROTOCOL
from katib_api.models.kinds import POD
from tests.requirements import require

KEY = Key("team-a", "trainer")
# Prints the next token, after the test has answered on a port, if it is given one.
EXEC_PLUGIN = """
import json, pathlib, socket, sys
runs = pathlib.Path(sys.argv[1])
runs.write_text(runs.read_text() + "x" if runs.exists() else "x")
for port in sys.argv[3:]:
    socket.create_connection(("127.0.0.1", int(port)), timeout=20).recv(1)
status = {"token": f"token-{len(runs.read_text())}", "expirationTimestamp": sys.argv[2]}
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""


class ApiServer:
    """Serves one pod over TLS, and records the requests."""

    def __init__(self, folder):
        self.folder = folder
        self.requests = []
        self.revoked = set()

    async def handle(self, request):
        certificate = request.transport.get_extra_info("peercert")
        self.requests.append({**request.headers, "certificate": certificate})
        if request.headers.get("Authorization") in self.revoked:
            return web.json_response({"message": "Unauthorized"}, status=401)
        if request.path.endswith("/portforward"):
            return await self.echo(request)
        pod = {"metadata": {"name": KEY.name, "resourceVersion": "2"}}
        if "watch" in request.query:
            event = {"type": "ADDED", "object": pod | {"padding": "x" * 1_500_000}}
            return web.Response(text=json.dumps(event) + "\n")
        return web.json_response(await request.json() if request.can_read_body else pod)

    async def echo(self, request):
        tunnel = web.WebSocketResponse(protocols=[PORT_FORWARD_PROTOCOL])
        await tunnel.prepare(request)
        await tunnel.send_bytes(b"\x00" + int(request.query["ports"]).to_bytes(2, "little"))
        async for message in tunnel:
            await tunnel.send_bytes(message.data)
        return tunnel

    @property
    def tokens(self):
        return [request.get("Authorization", "").partition(" ")[2] for request in self.requests]

    def write_kubeconfig(self, user=None, **cluster):
        address = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "ca.crt"}
        address |= {name.replace("_", "-"): value for name, value in cluster.items()}
        context = {"cluster": "fake", "user": "me", "namespace": KEY.namespace}
        config = {
            "current-context": "fake",
            "clusters": [{"name": "fake", "cluster": {k: v for k, v in address.items() if v}}],
            "users": [{"name": "me", "user": user or {"token": "mine"}}],
            "contexts": [{"name": "fake", "context": context}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))

    def use_exec_plugin(self, expiry, *ports):
        arguments = ["-c", EXEC_PLUGIN, str(self.folder / "runs"), expiry, *map(str, ports)]
        plugin = {"command": sys.executable, "args": arguments}
        self.write_kubeconfig({"exec": plugin | {"apiVersion": "client.authentication.k8s.io/v1"}})


@pytest.fixture
async def server(tmp_path, monkeypatch):
    require(shutil.which("openssl"), "openssl")
    # One self-signed certificate is the authority, the server's and the client's.
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=me"
    command += " -keyout tls.key -out ca.crt -addext subjectAltName=IP:127.0.0.1,DNS:api.test"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.crt")
    tls.load_cert_chain(tmp_path / "ca.crt", tmp_path / "tls.key")
    tls.verify_mode = ssl.CERT_OPTIONAL
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    server = ApiServer(tmp_path)
    runner = web.ServerRunner(web.Server(server.handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    server.port = runner.addresses[0][1]
    server.write_kubeconfig()
    yield server
    await runner.cleanup()


@pytest.fixture
async def proxy(server):
    """Yield the URL of an HTTP proxy that leads to the fake server, and the requests it gets."""
    requests = []

    async def copy(reader, writer):
        with closing(writer):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def tunnel(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        copies = (copy(reader, to_server), copy(from_server, writer))
        await asyncio.gather(*copies, return_exceptions=True)

    with closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", requests


async def get_and_forward():
    async with KubernetesCluster.connect() as cluster:
        assert (await cluster.get(POD, KEY))["metadata"]["name"] == KEY.name
        async with cluster.forward(KEY, 6789) as address:
            reader, writer = await asyncio.open_connection(*address.split(":"))
            with closing(writer):
                writer.write(b"ping")
                assert await reader.readexactly(4) == b"ping"


async def test_requests_carry_the_token_and_a_json_body(server):
    pod = {"metadata": {"name": "é", "namespace": KEY.namespace}}

    async with KubernetesCluster.connect() as cluster:
        assert cluster.default_namespace == KEY.namespace
        assert (await cluster.create(POD, pod))["metadata"] == pod["metadata"]

    assert server.tokens == ["mine"]
    assert server.requests[0]["Content-Type"] == "application/json"


async def test_the_first_kubeconfig_that_names_a_context_decides(server, tmp_path, monkeypatch):
    (tmp_path / "before").write_text("current-context: ''")
    (tmp_path / "after").write_text("current-context: other")
    paths = (str(tmp_path / name) for name in ("before", "kubeconfig", "after"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))

    async with KubernetesCluster.connect() as cluster:
        assert cluster.default_namespace == KEY.namespace


async def test_a_token_file_may_end_in_a_newline_and_is_read_again(server, tmp_path):
    (tmp_path / "token").write_text("first\n")
    server.write_kubeconfig({"tokenFile": "token"})

    async with KubernetesCluster.connect() as cluster:
        server.revoked.add("Bearer first")
        (tmp_path / "token").write_text("rotated\n")
        await cluster.get(POD, KEY)

    assert server.tokens == ["first", "rotated"]


async def test_a_watch_reads_the_largest_object_that_etcd_stores(server):
    async with (
        KubernetesCluster.connect() as cluster,
        aclosing(cluster.watch(POD, EVERYTHING, 1)) as changes,
    ):
        assert len((await anext(changes)).object["padding"]) == 1_500_000


async def test_a_client_certificate_is_presented_and_rules_out_other_tokens(server):
    server.write_kubeconfig({"client-certificate": "ca.crt", "client-key": "tls.key"})

    await get_and_forward()

    assert [r["certificate"]["subject"] for r in server.requests] == [
        ((("commonName", "me"),),)
    ] * 2
    async with KubernetesCluster.connect() as cluster:
        with pytest.raises(Refused, match="client certificate"):
            cluster.with_token("theirs")


@pytest.mark.parametrize(
    ("untrusted", "remedy"),
    [
        ({"certificate_authority": None}, {"insecure_skip_tls_verify": True}),
        ({"tls_server_name": "other.test"}, {"tls_server_name": "api.test"}),
    ],
)
async def test_the_servers_certificate_is_checked_as_the_kubeconfig_says(server, untrusted, remedy):
    server.write_kubeconfig(**untrusted)
    with pytest.raises(ClusterError, match=r"cannot reach the API server.*certificate"):
        await get_and_forward()

    server.write_kubeconfig(**untrusted | remedy)
    await get_and_forward()


@pytest.mark.parametrize(
    ("named_in", "is_used"), [("kubeconfig", True), ("https_proxy", True), ("no_proxy", False)]
)
async def test_proxies_are_honoured(server, proxy, monkeypatch, named_in, is_used):
    url, requests = proxy
    if named_in == "kubeconfig":
        server.write_kubeconfig(proxy_url=url)
    else:
        monkeypatch.setenv("https_proxy", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1" if named_in == "no_proxy" else "")

    await get_and_forward()

    assert bool(requests) == is_used


async def test_a_rejected_token_is_renewed_once_and_off_the_event_loop(server):
    # The plugin waits for this loop to hang up on it, so it gives no token if it blocks the loop.
    with closing(await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0)) as listener:
        server.use_exec_plugin("2999-01-01T00:00:00Z", listener.sockets[0].getsockname()[1])
        async with KubernetesCluster.connect() as cluster:
            server.revoked.add("Bearer token-1")
            assert all(await asyncio.gather(*(cluster.get(POD, KEY) for _ in range(5))))

    assert set(server.tokens) == {"token-1", "token-2"}


@pytest.mark.parametrize(("year", "token"), [(2999, "token-1"), (2000, "token-2")])
async def test_a_token_is_renewed_when_it_expires(server, monkeypatch, year, token):
    monkeypatch.setattr(credentials, "_EXPIRY_CHECK_SECONDS", 0)
    server.use_exec_plugin(f"{year}-01-01T00:00:00Z")

    async with KubernetesCluster.connect() as cluster:
        await cluster.get(POD, KEY)

    assert server.tokens == [token]


async def test_another_users_rejected_token_is_not_replaced_by_ours(server):
    server.revoked.add("Bearer theirs")

    async with KubernetesCluster.connect() as cluster:
        with pytest.raises(ClusterError, match="Unauthorized"):
            await cluster.with_token("theirs").get(POD, KEY)
        await cluster.impersonating("ada").get(POD, KEY)

    assert server.tokens == ["theirs", "mine"]
    assert server.requests[1]["Impersonate-User"] == "ada"


async def test_a_pod_uses_its_service_account_and_follows_its_token(server, tmp_path, monkeypatch):
    def loader_that_always_rereads(*files):
        loader = InClusterConfigLoader(*files)
        loader._token_refresh_period *= 0
        return loader

    monkeypatch.setattr(credentials, "InClusterConfigLoader", loader_that_always_rereads)
    monkeypatch.setattr(credentials, "_EXPIRY_CHECK_SECONDS", 0)
    monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    (tmp_path / "token").write_text("first")

    async with KubernetesCluster.connect() as cluster:
        assert cluster.default_namespace == "default"
        await cluster.get(POD, KEY)
        (tmp_path / "token").write_text("rotated")
        await cluster.get(POD, KEY)
    assert server.tokens == ["first", "rotated"]

    (tmp_path / "namespace").write_text("team-b")
    async with KubernetesCluster.connect() as cluster:
        assert cluster.default_namespace == "team-b"


@pytest.mark.parametrize("text", [None, "", "[", "current-context: absent"])
async def test_a_bad_kubeconfig_is_explained(tmp_path, monkeypatch, text):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    if text is not None:
        (tmp_path / "kubeconfig").write_text(text)

    with pytest.raises(ClusterError, match="cannot load the Kubernetes configuration"):
        await get_and_forward()
