"""Errors as a caller in Python should get them: of our one type, and naming arguments."""

from collections.abc import Iterator
from contextlib import contextmanager

from katib_api.kube.interface import ClusterError
from katib_api.models.option_names import python_option_names
from katib_api.results.errors import Rejected
from pykatib._errors import Error


@contextmanager
def python_errors() -> Iterator[None]:
    try:
        with python_option_names():
            yield
    except (ClusterError, Rejected) as error:
        raise Error(str(error)) from error
