"""Reads parameters' values. A function's archive has katib_api's module in place of this one."""

from katib_api.models.literals import INACTIVE, LITERAL, nest, read

__all__ = ["INACTIVE", "LITERAL", "nest", "read"]
