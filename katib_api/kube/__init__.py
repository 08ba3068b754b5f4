"""Access to a cluster: one interface, its Kubernetes client, and helpers for Kubernetes objects.

interface       `Cluster`, its errors, keys and selectors; the local cluster implements it too
client          `KubernetesCluster`, which implements it on an API server
credentials     the kubeconfig or service account that the client uses
port_forward    the TCP relay behind `KubernetesCluster.forward`
forwarded_port  the other end of such a relay, in a temporary pod
scoped          a wrapper that lists one namespace, and writes only while this replica leads
cache           the informer: a watched copy of one kind's objects
backoff         the delay between retries
objects         accessors for metadata and owner references
conditions      setting and reading the conditions of a status
pod_state       whether a pod's trainer is running, has ended or was disrupted
token_key       the Secret with the key that signs the DB manager's tokens
public_info     the ConfigMap that tells users pykatib's image and the DB manager's address
"""
