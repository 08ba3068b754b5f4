"""The series that an Experiment or a trial is scored on."""

from katib_api.kube.objects import status_of
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_each_lenient
from katib_api.models.tuning import CountedSeries


def series_of(obj: Object) -> list[CountedSeries]:
    """Return one for each metric that has been read, the objective's first."""
    return list(parse_each_lenient(CountedSeries, status_of(obj).get("series")).values())
