"""Errors as a caller in Python should get them: of our one type, and naming arguments."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from katib_api.kube.interface import ClusterError
from katib_api.results.errors import Missing, Rejected, WrongState
from pykatib._errors import Error

# The code that we share with the command line ends its advice with "with FLAG".
_ARGUMENTS = {
    r"--state\b": "state=",
    r"-n\b": "namespace=",
    r"--cluster\b": "cluster=True",
    r"--context\b": "cluster=",
    r"--mount (\S+)=DIR\b": r'mounts={"\1": DIR}',
}
_SET_LOG = "Set distribution: logUniform"


def in_python_terms(message: str) -> str:
    for flag, argument in _ARGUMENTS.items():
        message = re.sub(f"(?<= with ){flag}", argument, message)
    return message.replace(f"{_SET_LOG}.", f"{_SET_LOG}, or log=True in a Float or an Int.")


@contextmanager
def python_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (in_python_terms(str(error)),)
        raise
    except (ClusterError, Missing, Rejected, WrongState) as error:
        raise Error(in_python_terms(str(error))) from error
