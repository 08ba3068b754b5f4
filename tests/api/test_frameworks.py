"""What holds for every kind of training job in the registry."""

import pytest

from katib_api.config.reader import Config
from katib_api.jobs.registry import FRAMEWORKS
from katib_api.jobs.training.base import LOOPBACK
from katib_api.validation import check_experiment, check_object
from katib_api.validation.training import parse_training_job
from tests.api.samples import dotted, experiment_with, replica

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS.values(), ids=list(FRAMEWORKS))


def job_of(framework, env=()):
    """Return a job with two workers, and a master if the kind has one."""
    counts = {"Master": 1, "Worker": 2}
    specs = {
        name: replica(counts[name], framework.container_name)
        for name in counts
        if name in framework.replica_types
    }
    specs["Worker"]["template"]["spec"]["containers"][0]["env"] = list(env)
    return {
        "apiVersion": framework.kind.api_version,
        "kind": framework.kind.name,
        "metadata": {"name": "j", "namespace": "ns"},
        "spec": {framework.specs_key: specs},
    }


def last_replicas_variables(framework):
    job = parse_training_job(job_of(framework)).value
    return job.variables(job.replicas[-1])


def test_job_is_valid_alone_and_as_a_trial(framework):
    job = job_of(framework)

    assert check_object(job).problems == []
    assert check_experiment(experiment_with(job)).errors == []
    assert (job["apiVersion"], job["kind"]) in Config().trial_resources


def test_job_without_a_deciding_replica_is_refused(framework):
    job = job_of(framework)
    for name, spec in job["spec"][framework.specs_key].items():
        spec["replicas"] = int(name not in framework.deciding_types)

    errors = check_object(job).errors

    assert dotted(errors) == [f"spec.{framework.specs_key}"]
    assert errors[0].fix.startswith(f"Add a {framework.deciding_types[-1]} ")


def test_just_the_variables_that_the_operator_sets_are_warned_of(framework):
    names = list(last_replicas_variables(framework))
    env = [{"name": name, "value": "0"} for name in (*names, "MINE")]

    problems = check_object(job_of(framework, env)).problems

    assert [problem.message.split()[0] for problem in problems] == names


def test_no_service_name_or_port_is_left_on_one_machine(framework):
    variables = last_replicas_variables(framework)

    local = str(variables | framework.local_variables(variables, lambda key: 15000))

    assert "j-" in str(variables) and str(framework.default_port) in str(variables)
    assert "j-" not in local and str(framework.default_port) not in local
    assert LOOPBACK in local and "15000" in local
