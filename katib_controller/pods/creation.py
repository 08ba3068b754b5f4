"""Creates an object's child, or says what stands in the way."""

import re
from datetime import datetime, timedelta

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import ClusterError, Conflict, Invalid, NotFound, Refused
from katib_api.kube.objects import is_being_deleted, name_of, owner_uid
from katib_api.models.kinds import POD, Object
from katib_controller.pods.diagnosis import (
    CONFIGURATION_ERROR,
    INVALID_SPEC,
    not_served,
    why_refused,
)
from katib_controller.pods.removal import remove_pods

# No watch tells when a quota has room again, or when a right is granted.
RETRY_REFUSED = timedelta(seconds=5)


async def create_child(cache: Cache, child: Object, now: datetime) -> Object | Cause:
    """Create the child and return it, also if an earlier try made it, or else say why not."""
    kind = child["kind"]
    try:
        found = await cache.create(child)
    except NotFound:
        return not_served(child)
    except Invalid as error:
        return Cause(INVALID_SPEC, f"The cluster refuses the {kind}: {str(error).rstrip('.')}.")
    except Refused as error:
        return why_refused(kind, str(error))
    except Conflict:
        raise
    except ClusterError as error:
        # Often an admission webhook that is down. Addresses would make each try read differently.
        return why_refused(kind, re.sub(r"\d+(\.\d+){3}:\d+", "…", str(error)))
    if owner_uid(found) == owner_uid(child):
        return found
    if is_being_deleted(found):
        if kind == POD.name:
            await remove_pods(cache, [found], now)
        return Cause("NameInUse", f"An earlier {kind} {name_of(found)} is still being deleted.")
    return Cause(
        CONFIGURATION_ERROR,
        f"A {kind} named {name_of(found)} exists and belongs to something else. Delete it, or "
        "choose another name.",
    )
