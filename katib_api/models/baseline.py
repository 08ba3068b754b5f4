"""What an Experiment's status keeps of the trial that ran the starting values."""

from pydantic import Field

from katib_api.models.base import Model, optional


class Baseline(Model):
    trial_name: str = Field(description="The name of that Trial.")
    state: str = Field(description="Its state, such as Running, Succeeded or Failed.")
    objective_value: str | None = optional("Its result, if it has one.")
    partial: str | None = optional("Why that result is partial.")
    feasible: bool | None = optional("Whether that result is within the constraints.")
