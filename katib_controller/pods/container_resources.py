"""The requests and limits of the containers that the controller adds."""

from katib_api.models.kinds import Object


def with_defaults(given: Object, defaults: Object) -> Object:
    """Fill in default resources. As in katib-config, a negative amount means "none".

    A resource that is given at all gets no default, which might put its limit below its request.
    """
    named = {name for section in defaults for name in given.get(section) or ()}
    merged = dict(given)
    for section, amounts in defaults.items():
        kept = {name: amount for name, amount in amounts.items() if name not in named}
        own = (given.get(section) or {}).items()
        merged[section] = kept | {name: n for name, n in own if not str(n).startswith("-")}
    return merged
