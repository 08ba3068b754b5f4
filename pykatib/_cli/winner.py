"""The best trial in the forms that a full training run takes: values, flags, a file or a job."""

from katib_api.algorithms.parents import needs_checkpoints
from katib_api.conversion import convert
from katib_api.files.yaml_writer import dump_documents
from katib_api.jobs.config_files import config_files_of_trial
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of
from katib_api.models.declared import layout_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.names import child_name
from katib_api.models.problems import quote
from katib_api.models.study import is_study
from katib_api.models.trial import Trial
from katib_api.models.tuning import Algorithm
from katib_api.results.schemas import TrialRow
from katib_api.results.shell_forms import as_flags, as_variables
from katib_api.results.values import value_kinds, values_as_json
from katib_api.validation.config_files import config_files_of
from katib_api.validation.metadata import is_dns_label
from pykatib._cli.standalone_job import folder_on_claim, standalone_job
from pykatib._client.client import Client
from pykatib._display.terminal import print_data, warn
from pykatib._errors import BadInput


async def print_winner(
    client: Client, experiment: Object, best: TrialRow, form: str, job_name: str | None
) -> None:
    experiment = convert(experiment).content or experiment
    if form == "manifest":
        content = await _manifest(client, experiment, best.name, job_name)
    elif form == "config":
        content = await _config_file(client, experiment, best.name)
    elif form == "values":
        kinds, layout = value_kinds(experiment), layout_of(experiment)
        content = values_as_json(best.parameters, kinds, layout, indent=2) + "\n"
    elif form == "flags":
        content = as_flags(experiment, best.parameters) + "\n"
    else:
        content = as_variables(experiment, best.parameters)
    if form in ("flags", "env") and config_files_of(experiment):
        warn("the values in its config file are left out. Get those with -o config.")
    print_data(content)


async def _config_file(client: Client, experiment: Object, best: str) -> str:
    """Return the trial's config file. Several come one after another, each under its path."""
    if not config_files_of(experiment):
        raise BadInput(f"{name_of(experiment)} has no configFiles. Use -o values or -o flags.")
    stored = await client.cluster.get(TRIAL, Key(experiment["metadata"]["namespace"], best))
    if stored is None:
        raise BadInput(f"the Trial {best} has been deleted, and its file with it. Use -o values.")
    files = config_files_of_trial(stored)
    if len(files) == 1:
        return "".join(files.values())
    return "\n".join(f"==> {path} <==\n{content}" for path, content in files.items())


async def _manifest(client: Client, experiment: Object, best: str, name: str | None) -> str:
    if is_study(experiment):
        raise BadInput(f"{name_of(experiment)} is a Study, so it has no job. Use -o values.")
    name = child_name(name_of(experiment), "best") if name is None else name
    if not (is_dns_label(name) and name[0].isalpha()):
        raise BadInput(
            f"--job-name {quote(name)}: use at most 63 lower-case letters, digits and dashes, "
            "and start with a letter."
        )
    algorithm = parse_lenient(Algorithm, value_at(experiment, "spec", "algorithm"))
    if algorithm and (algorithm.checkpoint_folder or needs_checkpoints(algorithm)):
        raise BadInput(
            f"{best} went on from the checkpoints of other trials, which had other values, so its "
            "job alone would not give its result. Take its checkpoint, or use -o flags."
        )
    namespace = experiment["metadata"]["namespace"]
    stored = await client.cluster.get(TRIAL, Key(namespace, best))
    if stored is None:
        raise BadInput(f"the Trial {best} has been deleted, and its job with it. Use -o flags.")
    trial = Trial.model_validate(stored)
    if trial.spec.metrics_collector.collector.kind == "Push":
        warn("this trainer pushes its metrics, and no trial will be there to take them.")
    on_cluster = client.state_folder is None
    if on_cluster and trial.spec.artifacts and not folder_on_claim(trial, name):
        warn("this job's KATIB_TRIAL_DIR goes with its pods. Mount a claim there to keep it.")
    # On one machine, `default` only stands for "none was named".
    named = namespace if on_cluster or namespace != "default" else None
    return dump_documents([standalone_job(trial, name, named, on_cluster=on_cluster)])
