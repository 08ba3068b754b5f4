"""Build the images that the cluster tests use, and load them into the sandbox.

buildah caches each layer by the hash of its inputs, and the node is sent only the layers it lacks.
So after a change to the source, one thin layer is built and unpacked.
"""

import fcntl
import hashlib
import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from scripts.build_image import DEFAULT_BASE, IMAGE, Engine, bootstrap_base
from tests.cluster.harness.sandbox import ROOT
from tests.conda import CACHE

EXAMPLE_PLUGIN = ROOT / "examples" / "plugin"
SDK_IMAGE = "localhost/katib-sdk:test"
# Each image's name in the manifests or in its example, and the folder of its Containerfile.
CONTEXTS = {
    IMAGE: ROOT,
    "localhost/pykatib-digits:dev": ROOT / "examples" / "tensorflow",
    "localhost/pykatib-compass:dev": EXAMPLE_PLUGIN,
    SDK_IMAGE: ROOT / "tests" / "cluster" / "sdk_image",
}
BUILDAH = Engine("buildah")
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CTR = ("ctr", "--namespace", "k8s.io")


def load_base(sandbox):
    """Load Debian's Python under the name of the public image, which the examples use."""
    with _build_lock(), tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "base.tar")
        BUILDAH.save(bootstrap_base(BUILDAH), archive, name=DEFAULT_BASE)
        load_archive(sandbox, archive)


def load_archive(sandbox, archive):
    with archive.open("rb") as stream:
        sandbox.run(*CTR, "images", "import", "-", stdin=stream)


def build(name):
    """Build an image and return its tag, which differs from that of `make image`."""
    is_plugin = CONTEXTS[name] == EXAMPLE_PLUGIN
    base = f"{IMAGE}-for-tests" if is_plugin else bootstrap_base(BUILDAH)
    BUILDAH.build(CONTEXTS[name], f"{name}-for-tests", base)
    return f"{name}-for-tests"


def build_all():
    with _build_lock():
        for name in CONTEXTS:
            build(name)


def build_and_load(sandbox, name):
    with _build_lock(), tempfile.TemporaryDirectory() as scratch:
        built = build(name)
        # Of buildah's destinations, only a plain folder spares the time of compressing.
        export, archive = Path(scratch, "export"), Path(scratch, "image.tar")
        push = ["buildah", "push", "--quiet", "--format=oci", "--disable-compression"]
        subprocess.run([*push, built, f"dir:{export}"], check=True)

        listing = sandbox.run(*CTR, "content", "list", "--quiet", stdout=subprocess.PIPE, text=True)
        _write_oci_archive(archive, export, name, leaving_out=set(listing.stdout.split()))
        load_archive(sandbox, archive)


def _write_oci_archive(archive, export, name, leaving_out):
    """Pack buildah's `dir:` export as an OCI archive, without the blobs in `leaving_out`."""
    manifest_bytes = (export / "manifest.json").read_bytes()
    manifest_hash = hashlib.sha256(manifest_bytes).hexdigest()
    entry = {
        "mediaType": OCI_MANIFEST,
        "digest": f"sha256:{manifest_hash}",
        "size": len(manifest_bytes),
        "annotations": {"io.containerd.image.name": name},
    }
    (export / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (export / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    manifest = json.loads(manifest_bytes)
    digests = {part["digest"] for part in [manifest["config"], *manifest["layers"]]}
    with tarfile.open(archive, "w") as tar:
        tar.add(export / "oci-layout", "oci-layout")
        tar.add(export / "index.json", "index.json")
        tar.add(export / "manifest.json", f"blobs/sha256/{manifest_hash}")
        for digest in digests - leaving_out:
            part_hash = digest.removeprefix("sha256:")
            tar.add(export / part_hash, f"blobs/sha256/{part_hash}")


@contextmanager
def _build_lock():
    """Let one process build at a time, since all clusters share buildah's store and tags."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "images.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another build of the images.", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
