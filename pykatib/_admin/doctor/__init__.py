"""`katib doctor`: checks an installation from its CRDs to a trial's result.

`installation` has the checks that only read, and `trial_run` the one that runs a trial.
"""

from collections.abc import AsyncIterator, Callable
from typing import Literal

from katib_api.kube.interface import Refused
from pykatib._admin.doctor.installation import CHECKS, Installation
from pykatib._admin.doctor.trial_run import check_a_trial

Verdict = Literal["ok", "problem", "skipped"]


async def run_checks(
    install: Installation,
    namespace: str,
    *,
    with_trial: bool,
    say: Callable[[Verdict, str, str], None],
) -> bool:
    """Return whether all checks pass. `say` gets each one's verdict, subject and a sentence."""

    async def passes(subject: str, check: AsyncIterator[str]) -> bool:
        try:
            problems = [problem async for problem in check]
        except Refused as error:
            say("skipped", subject, f"{error}.")
            return True
        for problem in problems:
            say("problem", subject, problem)
        if not problems:
            say("ok", subject, "")
        return not problems

    results = [await passes(subject, check(install)) for subject, check in CHECKS.items()]
    subject = f"a trial in {namespace}"
    if with_trial and all(results):
        return await passes(subject, check_a_trial(install, namespace))
    if with_trial:
        say("skipped", subject, "Put the above right first.")
    return all(results)
