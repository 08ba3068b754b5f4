"""Metrics in a trainer's output. Pure: bytes in, points out."""

from katib_collector.text._reader import TextReader

__all__ = ["TextReader"]
