"""A trial's config file, as the kubelet mounts it."""

from tests.scenarios.manifests import container, experiment, replica, tfjob
from tests.scenarios.tuning import best

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
CONTENT = 'loss: 9 # Größe\nhome: "$(HOME) $$"\n'
# The number of bytes shows that nothing was expanded. Over /etc, the image's files are beside it.
SCRIPT = f'[ $(wc -c < "$1") = {len(CONTENT.encode()) + 2} ] && grep "^loss: 0.5" "$1"'


async def test_every_replica_reads_its_copy_under_restricted_pod_security(world, kubectl):
    kubectl("label", "namespace", world.namespace, "pod-security.kubernetes.io/enforce=restricted")
    in_place = f'{SCRIPT} && [ "$1" -ef ./"c".yaml ]'
    job = tfjob(
        spec={"successPolicy": "AllWorkers"},
        Worker=replica(
            container(in_place, "c.yaml", workingDir="/etc", securityContext=RESTRICTED), replicas=2
        ),
        PS=replica(container(f"{SCRIPT} && sleep 60", "c.yaml", securityContext=RESTRICTED)),
    )
    file = {"path": "c.yaml", "values": [{"key": "loss", "reference": "x"}], "content": CONTENT}
    template = {"trialParameters": [], "configFiles": [file]}
    first = [{"parameterAssignments": [{"name": "x", "value": "0.5"}]}]

    ended = await world.run(experiment(job, ["0.5"], template=template, initialTrials=first))

    assert best(ended) == ("0.5", "0.5")
    assert ended["status"]["baseline"]["objectiveValue"] == "0.5"
