"""Builds the containers and pods that reach an artifact store, by running `katib_artifacts`.

They run in the Trial's namespace, so they reach only what that namespace's own pods can.
"""

from katib_api.jobs import pod_layout
from katib_api.jobs.own_containers import own_container, own_pod
from katib_api.jobs.registry import main_container, pod_templates
from katib_api.kube.objects import labels_of, name_of
from katib_api.models import labels
from katib_api.models.artifacts import Store
from katib_api.models.kinds import Object

# What a pod needs of the trainer's to get our image, an identity and the trainer's node.
_LIKE_TRAINER = ("imagePullSecrets", "securityContext", "serviceAccountName", "tolerations")


def store_volumes(store: Store) -> list[Object]:
    """Return the volume of the claim or of the Secret, if the store has either."""
    name = pod_layout.STORE_VOLUME
    if store.claim_name:
        return [{"name": name, "persistentVolumeClaim": {"claimName": store.claim_name}}]
    # Not as variables, which a running container would keep after a wrong key is corrected.
    secret = {"name": name, "secret": {"secretName": store.secret_name}}
    return [secret] if store.secret_name else []


def store_command(store: Store, *arguments: str) -> Object:
    """Return the fields of a container that runs `katib_artifacts` on the store."""
    words = [f"--store={store.url or pod_layout.STORE_FOLDER}", *arguments]
    mount = {"name": pod_layout.STORE_VOLUME, "mountPath": pod_layout.STORE_FOLDER}
    return {
        "command": ["python3", "-m", "katib_artifacts"],
        "args": [word.replace("$", "$$") for word in words],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [mount] if store_volumes(store) else [],
    }


def store_pod(trial: Object, image: str, pull_policy: str, *arguments: str) -> Object:
    """Return a pod, as yet without a name, that runs `katib_artifacts` as the trial's trainer."""
    store = Store.model_validate(trial["spec"]["artifacts"])
    template = pod_templates(trial["spec"]["runSpec"])[0].template
    given = template["spec"]
    trainer = main_container(template, trial["spec"].get("primaryContainerName")) or {}
    container = own_container(
        "artifacts", given, trainer, image, pull_policy, reads_files=bool(store.claim_name)
    )
    # A ReadWriteOnce claim is attached to the node of the trials that run.
    experiment = labels_of(trial).get(labels.EXPERIMENT, name_of(trial))
    beside = {
        "labelSelector": {"matchLabels": {labels.EXPERIMENT: experiment}},
        "topologyKey": "kubernetes.io/hostname",
    }
    preferred = [{"weight": 100, "podAffinityTerm": beside}]
    spec = {field: given[field] for field in _LIKE_TRAINER if field in given} | {
        "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        "volumes": store_volumes(store),
    }
    return own_pod(
        trial["metadata"]["namespace"], container | store_command(store, *arguments), spec
    )
