"""gRPC stubs, generated from proto/ by `make generate`.

`serving` starts a server, `direct` calls one in this process, and `tokens` signs callers' grants.
"""

from google.protobuf.descriptor_pool import DescriptorPool

# Katib's SDK registers api.proto in the default pool, and a second definition there would clash.
POOL = DescriptorPool()
