"""A Katib installation in one namespace: the objects of its manifests, with stand-in programs.

The pykatib that is applied over it is a stand-in too. Its DB manager leads to the real one, which
other tests are using, as they are the controller.
"""

from katib_api.models import labels
from scripts.build_image import DEFAULT_BASE
from tests.scenarios.manifests import FOR_EVER, container
from tests.trainers import inline

CONTROLLER_ACCOUNT = "system:serviceaccount:kubeflow:katib-controller"
_OURS = {"app.kubernetes.io/part-of": "pykatib"}


def named(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def listing(*items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def katib(database_variables):
    """The DB manager finds the database as Katib's does: by a Service, with a Secret."""
    socket = database_variables["KATIB_MYSQL_DB_HOST"]
    password = {"secretKeyRef": {"name": "katib-mysql-secrets", "key": "MYSQL_ROOT_PASSWORD"}}
    plain = ("DB_NAME", "DB_USER", "KATIB_MYSQL_DB_DATABASE")
    settings = [{"name": name, "value": database_variables[name]} for name in plain]
    settings.append({"name": "DB_PASSWORD", "valueFrom": password})
    mysql = _relay(3306, "/socket") | {"volumeMounts": [{"name": "db", "mountPath": "/socket"}]}
    secret = {"MYSQL_ROOT_PASSWORD": database_variables["DB_PASSWORD"]}
    return listing(
        named("Secret", "katib-mysql-secrets", stringData=secret),
        named("ConfigMap", "katib-config", data={"katib-config.yaml": "kind: KatibConfig\n"}),
        _deployment("controller", container(FOR_EVER)),
        _deployment("db-manager", container(FOR_EVER, env=settings)),
        _deployment("mysql", mysql, volumes=[{"name": "db", "hostPath": {"path": socket}}]),
        _service("db-manager", 6789),
        _service("mysql", 3306),
    )


def pykatib(db_manager_address):
    return listing(
        _deployment("controller", container(FOR_EVER), _OURS, replicas=0),
        _deployment("db-manager", _relay(6789, db_manager_address), _OURS),
        _service("db-manager", 6789),
    )


def webhook(kind, namespace, name, resources, **fields):
    """It fails closed, and nothing answers it."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources}
    hook = {
        "name": name,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"name": "katib-controller", "namespace": namespace}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule | {"scope": "Namespaced", "operations": fields.pop("operations", ["*"])}],
        **fields,
    }
    version = "admissionregistration.k8s.io/v1"
    return named(f"{kind}WebhookConfiguration", f"{namespace}.{name}", version, webhooks=[hook])


def _relay(port, target):
    return {
        "name": "relay",
        "image": DEFAULT_BASE,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", *inline("relay.py"), str(port), target],
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
    }


def _deployment(component, main, more_labels=None, replicas=1, **pod):
    selector = {labels.COMPONENT: component}
    template = {
        "metadata": {"labels": selector | (more_labels or {})},
        "spec": {"containers": [main], **pod},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": selector}, "template": template}
    return named("Deployment", f"katib-{component}", "apps/v1", spec=spec)


def _service(component, port):
    spec = {"selector": {labels.COMPONENT: component}, "ports": [{"name": "api", "port": port}]}
    return named("Service", f"katib-{component}", spec=spec)
