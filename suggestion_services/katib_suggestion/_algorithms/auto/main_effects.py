"""The additive part of the kernel: what each column does to the result, whatever the others are.

Much of a real objective is such a sum. With this part, a value that helped in one place is tried in
others, and a value that no trial has had stays uncertain, however near its neighbours lie.
"""

from dataclasses import dataclass

import numpy as np

from katib_suggestion._algorithms.auto.encoding import Array

# A number's effect is a sum of cosines over its range, the faster ones weaker. Its variance is
# about 1.
_FREQUENCIES = np.pi * np.arange(1, 6)
_AMPLITUDES = _FREQUENCIES**-2
_AMPLITUDES *= np.sqrt(2) / np.linalg.norm(_AMPLITUDES)


def cosines(numbers: Array) -> Array:
    """Return the basis functions' values, by row, column and frequency."""
    values: Array = np.cos(numbers[..., None] * _FREQUENCIES) * _AMPLITUDES
    return values


def cosine_slopes(numbers: Array) -> Array:
    slopes: Array = -np.sin(numbers[..., None] * _FREQUENCIES) * (_AMPLITUDES * _FREQUENCIES)
    return slopes


@dataclass(frozen=True)
class MainEffects:
    """The variance of each column's effect, in units of the Matérn part's."""

    of_numbers: Array
    of_categories: Array

    def between(self, bases: Array, others: Array, mismatches: Array) -> Array:
        """Return the covariances of two sets of rows, given their `cosines`."""
        covariance: Array = _flat(bases * self.of_numbers[:, None]) @ _flat(others).T
        if len(mismatches):
            covariance += np.einsum("c,cij->ij", self.of_categories, 1 - mismatches)
        return covariance

    def variance(self, bases: Array) -> Array:
        variance: Array = (bases**2).sum(axis=2) @ self.of_numbers + self.of_categories.sum()
        return variance

    def gradient(self, slopes: Array, bases: Array) -> Array:
        """Return each row's gradient of its covariance with the same row of `bases`."""
        gradient: Array = (slopes * bases).sum(axis=2) * self.of_numbers
        return gradient


def weighted_sums(weights: Array, bases: Array) -> Array:
    """Return a sum of the rows' `cosines` for each row of weights."""
    sums: Array = weights @ _flat(bases)
    return sums.reshape(len(weights), *bases.shape[1:])


def _flat(bases: Array) -> Array:
    return bases.reshape(len(bases), bases.shape[1] * bases.shape[2])
