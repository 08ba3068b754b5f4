"""Chooses series by name and then by folder, for Experiments that began under scoring rule 1."""

from collections import defaultdict
from collections.abc import Sequence

from katib_api.metrics.accumulator import SeriesKey
from katib_api.metrics.scoring._names import is_in_validation_folder, quote_list
from katib_api.rpc.results_pb2 import Attempt, Series

_FORMS_BY_TRUST = (
    Series.EXACT,
    Series.FOLDER_AND_TAG,
    Series.TAG_VARIANT,
    Series.SUFFIX,
    Series.COLON,
    Series.COLON_SUFFIX,
)
# These guess at what the user meant, so they hold only when a single name fits.
_GUESSES = {Series.TAG_VARIANT, Series.SUFFIX, Series.COLON_SUFFIX}


def accepted(
    attempts: Sequence[Attempt], tied: dict[str, list[str]], warnings: list[str]
) -> set[SeriesKey]:
    """Return the series that count, and add to `tied` the names that match equally well."""
    candidates: dict[str, list[Series]] = defaultdict(list)
    for attempt in attempts:
        for series in attempt.series:
            candidates[series.metric].append(series)
    return {
        SeriesKey.of(series)
        for metric, fitting in candidates.items()
        for series in _choose_folders(_choose_name(metric, fitting, tied, warnings), warnings)
    }


def _choose_name(
    metric: str, candidates: list[Series], tied: dict[str, list[str]], warnings: list[str]
) -> list[Series]:
    for form in _FORMS_BY_TRUST:
        fitting = [series for series in candidates if series.form == form]
        if not fitting:
            continue
        if form not in _GUESSES:
            return fitting
        names = sorted({series.name for series in fitting})
        if len(names) > 1:
            tied.setdefault(metric, names)
        elif metric not in tied:
            warnings.append(
                f'"{names[0]}" is used for the metric "{metric}". Name it in full to be sure.'
            )
            return fitting
    return []


def _choose_folders(candidates: list[Series], warnings: list[str]) -> list[Series]:
    folders = sorted({series.folder for series in candidates})
    if len(folders) < 2:
        return candidates
    validation = list(filter(is_in_validation_folder, candidates))
    chosen = validation or candidates
    used = sorted({series.folder for series in chosen})
    example = max(chosen, key=lambda series: series.folder)
    outcome = f"{quote_list(used)} is used" if len(used) == 1 else f"{quote_list(used)} are pooled"
    warnings.append(
        f'The tag "{example.name}" is in several runs ({quote_list(f or "." for f in folders)}); '
        f'{outcome}. To choose one, name the metric as in "{example.folder}/{example.name}".'
    )
    return chosen
