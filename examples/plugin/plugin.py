"""Compass search: step from the best point along each axis, and halve the step when none helps.

It needs no model and no randomness, and suits a smooth objective with one valley.
"""

from pykatib.plugin import Choice, Exhausted, InvalidSettings, Suggester, serve


class Compass(Suggester):
    def check_settings(self, settings):
        if settings.keys() - {"halvings"} or not settings.get("halvings", "0").isdecimal():
            raise InvalidSettings("compass has one setting, halvings: a whole number, 0 or more.")

    def suggest(self, experiment, count):
        parameters = experiment.parameters
        scored = [trial for trial in experiment.trials if trial.result is not None]
        pick = max if experiment.maximize else min
        best = pick(scored, key=lambda trial: trial.result).values if scored else middle(parameters)

        tried = [trial.values for trial in experiment.trials]
        for point in around(best, parameters, int(experiment.settings.get("halvings", 6))):
            if point not in tried:
                tried.append(point)
                yield point
        # A trial that is still running may yet become the best, and have neighbours to try.
        if not any(trial.state in ("pending", "running") for trial in experiment.trials):
            raise Exhausted("No step from the best point improves on it.")


def middle(parameters):
    return {
        p.name: p.values[0] if isinstance(p, Choice) else moved(p, p.min, 1 / 2) for p in parameters
    }


def around(centre, parameters, halvings):
    """Yield the centre, then its neighbours from the farthest to the nearest."""
    yield centre
    for halving in range(halvings + 1):
        share = 0.25 * 0.5**halving
        for p in parameters:
            if isinstance(p, Choice):
                values = p.values
            else:
                values = [moved(p, centre[p.name], way) for way in (share, -share)]
            yield from ({**centre, p.name: value} for value in values)


def moved(parameter, value, share):
    """Return the allowed value that lies about this share of the range away."""
    width = parameter.max - parameter.min
    offset = min(max(value - parameter.min + share * width, 0), width)
    if step := parameter.step:
        offset = step * min(round(offset / step), int(width / step + 1e-9))
    # Cut short, so that two ways to one place give equal numbers.
    return min(max(float(f"{parameter.min + offset:.12g}"), parameter.min), parameter.max)


if __name__ == "__main__":
    serve(Compass())
