"""A pod that an earlier release's controller wrote may pull this version of the image."""

import pytest

from katib_collector.options import parse_options

ALWAYS = (
    "--db-manager=db:6789 --namespace=n --trial=t --trial-uid=u --run=0 --grace-seconds=10 "
    "--metric=loss --metric=acc --pod=p --pod-uid=v --replica=worker-0 --metrics-if=master=master"
)
RUN_FOLDER = "--run-folder=/var/run/katib"
SCRAPE = "--scrape-folder=/var/run/katib --scrape-port=80 --scrape-path=/m --scrape-header=A:b"


@pytest.mark.parametrize(
    "source",
    [
        RUN_FOLDER,
        rf"--filter=(\w+):(\d+)$ {RUN_FOLDER}",
        "--file=/m/a.json --format=JSON",
        f"--file=/m/a.log --format=TEXT {RUN_FOLDER}",
        "--events=/m",
        f"--events=/m {RUN_FOLDER}",
        SCRAPE,
        f"{SCRAPE} {RUN_FOLDER}",
    ],
)
def test_the_sidecars_earlier_arguments_are_accepted(source):
    options = parse_options(f"{ALWAYS} {source}".split())

    assert (options.trial_uid, options.metrics, options.is_primary) == ("u", ["loss", "acc"], True)
