"""Removes a dense layer's inputs one batch after another, and refits the layer on the others.

This is the Optimal Brain Surgeon (Hassibi and Stork 1993), applied to whole heads and units.
"""

from typing import NamedTuple

import numpy as np

from kmatch.training.narrowing.sensitivity import Sensitivity

_RIDGE = 0.01  # A share of the units' mean variance, which keeps refitted weights near their start.
_TINY = 1e-30


class Cut(NamedTuple):
    """Describes one step of removing units."""

    kept: np.ndarray  # The groups of units that are left after it.
    error: float  # An estimate of what it adds to the squared error of the model's outputs.


class Reader:
    """A dense layer that reads a half's units, with what is known of those units.

    Args:
        kernel: `[units, hidden_dim]`.
        has_bias: Whether the layer can stand in for the removed units' means.
        sensitivity: The half's measurements.
    """

    def __init__(self, kernel: np.ndarray, has_bias: bool, sensitivity: Sensitivity) -> None:
        self.kernel, self.has_bias, self.sensitivity = kernel, has_bias, sensitivity
        self.means = has_bias * sensitivity.units.astype("float64") / (sensitivity.weight + _TINY)

    def cuts(self, group: int, step: int) -> list[Cut]:
        """Returns the best cuts in order, each down to the next multiple of `step` groups."""
        slopes = self.sensitivity.slope_products.astype("float64")
        sizes, directions = np.linalg.eigh(slopes / (np.trace(slopes) + _TINY))
        # In these coordinates, plain squared error counts each direction by its effect.
        kernel = self.kernel @ (directions * np.sqrt(np.maximum(sizes, 0)))
        inverse = np.linalg.inv(self._covariance())
        kept, cuts = np.arange(len(kernel) // group), []
        while (count := len(kept)) > step:
            own = np.einsum("nanb->nab", inverse.reshape(count, group, count, group))
            rows = kernel.reshape(count, group, -1)
            errors = np.sum(np.linalg.solve(own, rows) * rows, axis=(1, 2))
            is_kept = np.ones(count, bool)
            is_kept[np.argsort(errors, kind="stable")[: count % step or step]] = False
            stays, kept = np.repeat(is_kept, group), kept[is_kept]

            of_removed, lost = inverse[~stays], kernel[~stays]
            solver, links = np.linalg.inv(of_removed[:, ~stays]), of_removed[:, stays]
            cuts.append(Cut(kept, float(np.sum(lost * (solver @ lost)))))
            kernel = kernel[stays] - links.T @ (solver @ lost)
            inverse = inverse[stays][:, stays] - links.T @ (solver @ links)
        return cuts

    def refitted(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the least-squares kernel on `units` alone, and what to add to any bias."""
        covariance = self._covariance()[units]
        kernel = np.linalg.solve(covariance[:, units], covariance @ self.kernel)
        return kernel, self.means @ self.kernel - self.means[units] @ kernel

    def _covariance(self) -> np.ndarray:
        weight, _, products, _ = self.sensitivity
        covariance = products - weight * np.outer(self.means, self.means)
        # The second term outweighs the rounding of float32 sums, if the units barely vary.
        ridge = (_RIDGE * np.trace(covariance) + 1e-5 * np.trace(products)) / len(products)
        return covariance + (ridge + _TINY) * np.eye(len(products))
