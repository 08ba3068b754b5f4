"""The series that an Experiment or a trial is scored on."""

from katib_api.kinds import Object
from katib_api.models.tuning import CountedSeries
from katib_api.salvage import salvage_each
from katib_controller.cluster.objects import status_of


def series_of(obj: Object) -> list[CountedSeries]:
    """Return one for each metric that has been read, the objective's first."""
    return list(salvage_each(CountedSeries, status_of(obj).get("series")).values())
