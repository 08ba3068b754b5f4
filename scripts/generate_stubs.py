"""Generate katib_api/rpc from proto/. Usage: generate_stubs.py [OUTPUT_FOLDER]"""

import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROTO = ROOT / "proto"
PROGRAMS = Path(sysconfig.get_path("scripts"))

# Stubs load only on the protobuf that generated them or a later one, so this is the protoc of our
# floor. It is also the last that puts no version check in them. uv gives it an environment of its
# own, on a Python for which it has wheels.
PROTOC = [
    *(str(PROGRAMS / "uv"), "tool", "run", "--quiet", "--isolated", "--python", ">=3.11,<3.13"),
    *("--from", "grpcio-tools==1.62.3", "python", "-m", "grpc_tools.protoc"),
]

# protoc names modules after the .proto paths; ours all live in one package.
REWRITES = [
    (r"^import (api_pb2\b.*)$", r"from katib_api.rpc import \1"),
    (r"^from pykatib\.v1 import ", "from katib_api.rpc import "),
    (r"^from google\.protobuf import descriptor_pool .*$", "from katib_api.rpc import POOL"),
    (r"_descriptor_pool\.Default\(\)", "POOL"),
    (r"(BuildTopDescriptorsAndMessages\(DESCRIPTOR, ')(?:pykatib\.v1\.)?", r"\1katib_api.rpc."),
    # mypy-protobuf declares these, which only later versions of protoc generate.
    (r"^GRPC_GENERATED_VERSION: str\nGRPC_VERSION: str\n\n?", ""),
]


def generate(output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [f"--proto_path={PROTO}"]
        for plugin in ("mypy", "mypy_grpc"):
            arguments.append(f"--plugin=protoc-gen-{plugin}={PROGRAMS}/protoc-gen-{plugin}")
            arguments.append(f"--{plugin}_out=quiet:{scratch}")
        arguments += [f"--python_out={scratch}", f"--grpc_python_out={scratch}"]
        if subprocess.call([*PROTOC, *arguments, *sorted(PROTO.rglob("*.proto"))]):
            sys.exit("protoc failed")
        for generated in Path(scratch).rglob("*_pb2*"):
            source = generated.read_text()
            for pattern, replacement in REWRITES:
                source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
            (output / generated.name).write_text(source)


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "katib_api" / "rpc")
