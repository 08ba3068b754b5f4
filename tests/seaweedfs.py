"""A real S3-compatible store for tests: SeaweedFS, from conda-forge."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.conda import CACHE, install
from tests.requirements import require
from tests.waiting import wait_until

VERSION = "4.18"
BUCKET = "models"
KEYS = {"AWS_ACCESS_KEY_ID": "owner", "AWS_SECRET_ACCESS_KEY": "owners-secret"}
# Valid keys, with no right to BUCKET.
RIVALS_KEYS = {"AWS_ACCESS_KEY_ID": "rival", "AWS_SECRET_ACCESS_KEY": "rivals-secret"}
_SERVICES = ("master", "volume", "filer", "s3")


def weed_program():
    prefix = CACHE / f"seaweedfs-{VERSION}"
    return prefix / "bin" / "weed" if install(prefix, f"seaweedfs={VERSION}") else None


@dataclass(frozen=True)
class SeaweedFS:
    host: str
    ports: dict

    @property
    def secret(self):
        """The contents of a Secret that leads to it."""
        endpoint = f"http://{self.host}:{self.ports['s3.port']}"
        return {**KEYS, "AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}

    def client(self):
        import boto3
        from botocore.config import Config

        return boto3.Session().client(
            "s3",
            endpoint_url=self.secret["AWS_ENDPOINT_URL"],
            aws_access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}),
        )

    def keys(self, prefix=""):
        listed = self.client().list_objects_v2(Bucket=BUCKET, Prefix=prefix)
        return [item["Key"] for item in listed.get("Contents", ())]

    @contextmanager
    def full(self, prefix):
        """Refuse writes below a prefix of the bucket, as SeaweedFS does past a quota."""
        rule = f"fs.configure -locationPrefix=/buckets/{BUCKET}/{prefix}/ -apply"
        self._shell(f"{rule} -readOnly")
        wait_until(lambda: not self._takes(f"{prefix}/probe"))
        try:
            yield
        finally:
            self._shell(f"{rule} -delete")

    def _shell(self, line):
        master = f"{self.host}:{self.ports['master.port']}.{self.ports['master.port.grpc']}"
        command = [weed_program(), "shell", f"-master={master}"]
        subprocess.run(command, input=line + "\n", text=True, check=True, capture_output=True)

    def _takes(self, key):
        from botocore.exceptions import BotoCoreError, ClientError

        client = self.client()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key=key, Body=b"probe" * 1000)
            client.delete_object(Bucket=BUCKET, Key=key)
        except (BotoCoreError, ClientError):
            return False
        return True


@contextmanager
def running_seaweedfs(folder, host="127.0.0.1"):
    program = weed_program()
    require(program, "micromamba, to install SeaweedFS")
    identities = [_identity(KEYS, "Admin"), _identity(RIVALS_KEYS, "Admin:rivals")]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{service}.{port}" for service in _SERVICES for port in ("port", "port.grpc")]
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((host, 0))) for _ in names]
        ports = {name: one.getsockname()[1] for name, one in zip(names, sockets, strict=True)}
    flags = {
        "dir": folder,
        "ip": host,
        "ip.bind": host,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 32,
        "filer.localSocket": folder / "filer.sock",
        "s3.localSocket": folder / "s3.sock",
        **ports,
    }
    command = [program, "server", *(f"-{name}={value}" for name, value in flags.items())]
    with (folder / "weed.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        store = SeaweedFS(host, ports)
        wait_until(lambda: process.poll() is not None or store._takes("probe"))
        assert process.poll() is None, (folder / "weed.log").read_text()[-2000:]
        yield store
    finally:
        process.kill()
        process.wait()


def _identity(keys, action):
    name, secret = keys.values()
    credentials = [{"accessKey": name, "secretKey": secret}]
    return {"name": name, "credentials": credentials, "actions": [action]}
