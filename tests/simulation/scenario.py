"""What a seed stands for: some Experiments, what their owner does to them, and the faults."""

from dataclasses import dataclass, field
from random import Random

from tests.scenarios.manifests import algorithm
from tests.simulation import connection, features, pausing, repeats
from tests.simulation.events import REOPENED, SOURCE_IS_DELETED
from tests.simulation.features import whole
from tests.simulation.kubelet import MISSING_IMAGE
from tests.simulation.trainer import BEHAVIOURS, FULL_EPOCHS, METRIC

NAMESPACE = "team"
BROKEN = "broken"

# These may delay an Experiment, but must not change what comes of it.
HARMLESS_RATED = (
    *connection.RATED_FAULTS,
    "reply is lost",
    "slow garbage collection",
    "slow sidecar",
    "no room for a pod",
)
HARMLESS_EVENTS = (
    "controller is killed",
    "API server is down",
    "DB manager is down",
    "suggestion service is down",
)
RATED = (*HARMLESS_RATED, "sidecar is killed")
EVENTS = (
    *HARMLESS_EVENTS,
    "pod is evicted",
    "pod is drained",
    "pod is deleted",
    "node is lost",
    "job is deleted",
    "Trial is deleted",
    "Suggestion is deleted",
    "Experiment is deleted and made again",
)
EDITS = ("parallelTrialCount is edited", "maxTrialCount is edited", "suspend", "stop", "resume")
FAULTS = (*RATED, *EVENTS, *EDITS, *features.SPACE_EDITS, SOURCE_IS_DELETED, REOPENED)
FAULTS += (pausing.STOPPING_IS_REMOVED, pausing.NO_LAST_VERDICT, pausing.AT_A_PAUSE)

# There are few pods and many requests.
_PER_POD = ("no room for a pod", "sidecar is killed", "quota refuses", "slow garbage collection")


@dataclass
class Scenario:
    seed: int
    experiments: list[dict]
    # Only harmless faults, and only Experiments whose outcome does not depend on timing.
    is_comparable: bool = False
    rates: dict[str, float] = field(default_factory=dict)
    # Each comes at that write to the API server, as time alone would mostly hit the idle spells.
    events: list[tuple[int, str]] = field(default_factory=list)
    # By name, how long an Experiment waits before it is applied.
    starts: dict[str, float] = field(default_factory=dict)
    # The controller takes every trial for a short one, and so asks for values ahead.
    has_short_trials: bool = False

    @property
    def faults(self):
        return {*self.rates, *(event for _, event in self.events)}

    def without_faults(self):
        sound = [obj for obj in self.experiments if obj["metadata"]["name"] != BROKEN]
        return Scenario(self.seed, sound, is_comparable=True)


def draw(seed, *, plain=False):
    """Return a seed's scenario. A `plain` one has nothing from `features`."""
    rng = Random(f"{seed}/scenario")
    is_comparable = rng.random() < 0.15
    count = 1 if is_comparable or rng.random() < 0.8 else 2
    experiments = [_experiment(rng, name, is_comparable) for name in ("one", "two")[:count]]
    if rng.random() < 0.2:
        experiments.append(_broken(rng))
    rated, events = (HARMLESS_RATED, HARMLESS_EVENTS) if is_comparable else (RATED, EVENTS + EDITS)
    # A few kinds of fault at a time go deeper than a little of everything.
    rates = {
        fault: rng.choice((0.005, 0.02, 0.06)) * (5 if fault in _PER_POD else 1)
        for fault in rng.sample(rated, rng.randint(1, 6))
    }
    if not is_comparable:
        rates[REOPENED] = rng.choice((0, 0.1, 0.6))
    kinds = rng.sample(events, 3)
    timed = [(rng.randint(3, 90 * count), rng.choice(kinds)) for _ in range(rng.randint(0, 5))]
    scenario = Scenario(seed, experiments, is_comparable, rates, sorted(timed))
    if not plain:
        _add_features(Random(f"{seed}/features"), scenario)
        if Random(f"{seed}/short").random() < 0.12:
            scenario.has_short_trials = True
            experiments[0]["spec"]["maxTrialCount"] += 4
        elif (own := Random(f"{seed}/pausing")).random() < 0.25:
            pausing.add_pausing(own, scenario)
        if (own := Random(f"{seed}/repeats")).random() < 0.06:
            repeats.add_noise(own, scenario)
    return scenario


def _experiment(rng, name, is_comparable):
    def sometimes(odds):
        return not is_comparable and rng.random() < odds

    strategy = {"name": METRIC, "value": rng.choice(("min", "max", "latest"))}
    direction = rng.choice(("minimize", "maximize"))
    spec = {
        "objective": {
            "type": direction,
            "objectiveMetricName": METRIC,
            "metricStrategies": [strategy],
        },
        "parallelTrialCount": rng.randint(1, 3),
        "maxTrialCount": rng.randint(2, 4),
        "resumePolicy": rng.choice(("Never", "LongRunning", "LongRunning")),
        **_search(rng, rng.choice(("random", "grid", "hyperband" if sometimes(0.6) else "grid"))),
    }
    template = {"retain": rng.random() < 0.3}
    habits = ["works"] * 2 + rng.sample(BEHAVIOURS[:-1], rng.randint(0, 2))
    pause = rng.choice((1, 5, 40))
    if sometimes(0.2):
        spec["objective"]["goal"] = 0.6
    if sometimes(0.2):
        spec[rng.choice(("maxFailedTrialCount", "maxConsecutiveFailedTrialCount"))] = 1
    if sometimes(0.1):
        spec["activeDeadlineSeconds"] = rng.choice((10, 60, 400))
    if sometimes(0.15):
        template["activeDeadlineSeconds"] = rng.choice((20, 200))
        habits.append("hangs")
    if sometimes(0.3):
        template["retryLimit"] = rng.randint(0, 1)
    if sometimes(0.25):
        stopper, step = rng.choice(("medianstop", "asha", "asha")), rng.randint(1, 2)
        spec["earlyStopping"] = algorithm(stopper, min_trials_required=1, start_step=step)
        pause = 1.5
    names = [parameter["name"] for parameter in spec["parameters"]]
    flags = [
        *(f"--{each}=${{trialParameters.{each}}}" for each in names),
        f"--salt={rng.getrandbits(16)}",
        f"--habits={','.join(habits)}",
        f"--pause={pause}",
        *(["--resumes=yes"] if Random(repr(spec)).random() < 0.4 else []),
    ]
    spec["trialTemplate"] = template | {
        "primaryContainerName": "tensorflow",
        "trialParameters": [{"name": each, "reference": each} for each in names],
        "trialSpec": rng.choice((_tfjob, _job, _pod))(rng, flags, is_comparable),
    }
    metadata = {"namespace": NAMESPACE, "name": name}
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": metadata,
        "spec": spec,
    }


def _add_features(rng, scenario):
    """Give some Experiments a condition, a cost or a warm start, and some scenarios edits."""
    specs = [obj["spec"] for obj in scenario.experiments if obj["metadata"]["name"] != BROKEN]
    for spec in specs:
        if features.has_schedule(spec):
            continue
        if spec is specs[0] and rng.random() < 0.25:
            features.add_initial_trials(rng, spec)
        if rng.random() < 0.2:
            features.add_condition(spec)
        if rng.random() < 0.25:
            features.add_cost(rng, spec)
        if spec is not specs[0] and rng.random() < 0.7:
            features.add_warm_start(rng, spec, "one")
            # Else the two would score the same trial differently.
            first, own = (each["objective"]["metricStrategies"] for each in specs)
            own[0] = first[0]
            scenario.starts["two"] = rng.choice((0, 30, 600))
        elif rng.random() < 0.1:
            features.add_warm_start(rng, spec, features.IMPORT)
    if scenario.is_comparable:
        return
    chosen = rng.choices(features.SPACE_EDITS, k=rng.choice((0, 0, 0, 1, 2)))
    if any("warmStart" in spec for spec in specs):
        scenario.rates[SOURCE_IS_DELETED] = 0.4
        chosen += [SOURCE_IS_DELETED] * (rng.random() < 0.2)
    scenario.events = sorted([*scenario.events, *((rng.randint(3, 50), e) for e in chosen)])
    # These make the rarer cases come up within a few hundred seeds.
    if "space is narrowed" in chosen:
        scenario.rates["no room for a pod"] = 0.5
    if "stop" in scenario.faults or any("activeDeadlineSeconds" in spec for spec in specs):
        scenario.rates[REOPENED] = 0.6


def _search(rng, name):
    if name == "hyperband":
        settings = {"resource_name": "epochs", "r_l": FULL_EPOCHS, "eta": 2}
        parameters = [whole("x", 999), whole("epochs", FULL_EPOCHS)]
    else:
        settings = {"random_state": rng.getrandbits(16)} if name == "random" else {}
        parameters = [whole("x", rng.choice((2, 3, 99)))]
    return {"algorithm": algorithm(name, **settings), "parameters": parameters}


def _pod_spec(rng, flags, role):
    containers = [{"name": "tensorflow", "image": "trainer", "command": ["train", *flags]}]
    containers[0]["command"].append(f"--role={role}")
    if rng.random() < 0.15:
        containers.append({"name": "istio-proxy", "image": "proxy"})
    return {"containers": containers, "terminationGracePeriodSeconds": rng.choice((30, 30, 240))}


def _tfjob(rng, flags, is_comparable):
    policy = rng.choice(("Never", "OnFailure", "ExitCode"))
    if rng.random() < 0.5:
        flags = [*flags, "--coupled=yes"]

    def replicas(role, count=1):
        template = {"spec": _pod_spec(rng, flags, role)}
        return {"replicas": count, "restartPolicy": policy, "template": template}

    specs = rng.choice(
        (
            {"Worker": replicas("lead")},
            {"Worker": replicas("lead", 2)},
            {"Chief": replicas("lead"), "Worker": replicas("helper")},
            {"Worker": replicas("lead"), "PS": replicas("server")},
        )
    )
    run_policy = {"backoffLimit": rng.randint(1, 2)}
    run_policy |= rng.choice(({}, {"cleanPodPolicy": "All"}, {"ttlSecondsAfterFinished": 0}))
    spec = {"tfReplicaSpecs": specs, "runPolicy": run_policy}
    return {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "spec": spec}


def _job(rng, flags, is_comparable):
    policy = rng.choice(("Never", "Never", "OnFailure"))
    # Whether a trainer gets to its end before its Job gives up on it is a matter of timing.
    limit = 2 if is_comparable and policy == "OnFailure" else rng.randint(0, 2)
    template = {"spec": _pod_spec(rng, flags, "lead") | {"restartPolicy": policy}}
    spec = {"template": template, "backoffLimit": limit}
    spec |= rng.choice(({}, {"ttlSecondsAfterFinished": 0}))
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}


def _pod(rng, flags, is_comparable):
    policy = rng.choice(("Never", "Never", "OnFailure"))
    spec = _pod_spec(rng, flags, "lead") | {"restartPolicy": policy}
    return {"apiVersion": "v1", "kind": "Pod", "spec": spec}


def _broken(rng):
    obj = _experiment(rng, BROKEN, is_comparable=True)
    spec, template = obj["spec"], obj["spec"]["trialTemplate"]
    spec["maxTrialCount"], template["startDeadlineSeconds"] = 1, 100
    match rng.randrange(3):
        case 0:
            spec["parameters"][0]["feasibleSpace"]["min"] = "1000"
        case 1:
            del template["trialSpec"]
            template["configMap"] = {"configMapName": "none", "templatePath": "job.yaml"}
        case _:
            flags = ["--x=${trialParameters.x}"]
            template["trialSpec"] = _pod(rng, flags, is_comparable=True)
            template["trialSpec"]["spec"]["containers"][0]["image"] = MISSING_IMAGE
    return obj
