import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from katib_api.rpc import api_pb2
from tests.katib_sdk import sdk_python

DUMP = """
import sys
from kubeflow.katib import katib_api_pb2
sys.stdout.buffer.write(katib_api_pb2.DESCRIPTOR.serialized_pb)
"""


def declarations(descriptor, scope=""):
    """Yield every name, number and type that a descriptor declares, with its scope."""
    for field, value in descriptor.ListFields():
        if field.message_type and field.is_repeated:
            for part in value:
                yield from declarations(part, f"{scope}.{part.name}")
        elif field.name not in ("options", "json_name"):
            yield scope, field.name, value


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the SDK's protobuf needs an older Python")
def test_our_proto_equals_katibs():
    theirs = FileDescriptorProto.FromString(subprocess.check_output([sdk_python(), "-c", DUMP]))
    ours = FileDescriptorProto.FromString(api_pb2.DESCRIPTOR.serialized_pb)

    assert set(declarations(ours)) == set(declarations(theirs))
    assert (".FeasibleSpace.max", "number", 1) in set(declarations(ours))
