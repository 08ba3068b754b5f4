"""`katib collect`: the sidecar as a process."""

import os
import signal
import sys


def main(argv: list[str]) -> int:
    # As PID 1 we would lose a SIGTERM that came before its handler, and the kubelet would wait out
    # the whole grace period. So the slow imports come after this.
    early_signals: list[int] = []
    stop_signals = (signal.SIGTERM, signal.SIGINT)
    for number in stop_signals:
        signal.signal(number, lambda received, _: early_signals.append(received))

    import logging

    from katib_collector.options import parse_options
    from katib_collector.sidecar import Sidecar

    logging.basicConfig(format="katib collect: %(message)s", level=logging.INFO)
    try:
        sidecar = Sidecar(parse_options(argv), echo=sys.stdout.buffer, token=_token())
    except ValueError as error:
        print(f"katib collect: {error}", file=sys.stderr)
        return 2

    for number in stop_signals:
        signal.signal(number, lambda *_: sidecar.stop())
    if early_signals:
        sidecar.stop()
    sidecar.run()
    return 0


def _token() -> str:
    """Return the token from the environment. A sidecar in a thread of `katib run` has none."""
    from katib_api.jobs.pod_layout import TOKEN_VARIABLE

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError(f"{TOKEN_VARIABLE} must be one line of printable ASCII")
    return token
