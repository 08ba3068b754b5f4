"""Metrics in TensorFlow's event files, read without TensorFlow."""

from katib_collector.events._folder import EventFolder
from katib_collector.events._reader import EventReader

__all__ = ["EventFolder", "EventReader"]
