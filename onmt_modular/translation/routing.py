"""`auto`: send a line to a module on good evidence, and else to the bare backbone.

A module harms text from other domains more than the backbone harms its own. A line's evidence for
a module is (fit to the module - fit to general text - margin) * sqrt(characters), where a fit is
the mean log-probability of its byte strings. On its own, a line needs much evidence. Among
neighbours that are clearly of the domain, any will do. The constants were chosen on the valid
files of ten domains.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from onmt_modular.errors import ModularError
from onmt_modular.text.normalizing import clean
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.routing_profile import ByteNgrams

Matrix = NDArray[np.float64]

_MARGIN = 0.06  # nats per string
_EVIDENCE_ALONE = 5.5
_CLEAR_EVIDENCE = 4.0  # for a neighbour to count
_NEIGHBOURS = 50  # lines on each side
_FEWEST_NEIGHBOURS = 20  # A short input counts as if padded with general text.
# Between these shares of clear neighbours, the evidence that a line needs falls to nothing.
_SHARE_BY_CHANCE, _SHARE_OF_A_DOMAIN = 0.04, 0.2


class Router:
    """Chooses among the modules of one direction."""

    def __init__(self, direction: str, catalog: ZooCatalog) -> None:
        modules, base = catalog.modules(direction), catalog.base(direction)
        self._profiles = {entry.name: found for entry in modules if (found := entry.profile())}
        self._general = base.profile() if base else None
        self._base = f"{direction}/{BASE}" if base else None
        if not (self._profiles or self._base):
            raise ModularError(f"No zoo has a module to route {direction} to. See `zoo list`.")

    def route(self, lines: Sequence[str]) -> list[str]:
        """Return the name of each line's model."""
        names = [*self._profiles, *([self._base] if self._base else [])]
        if not lines or len(names) == 1:
            return names * len(lines)
        texts = [clean(line) for line in lines]
        strings = ByteNgrams(texts)
        fits = np.array([profile.fit(strings) for profile in self._profiles.values()])
        if self._general:
            lengths = np.array([len(text) for text in texts])
            evidence = (fits - self._general.fit(strings) - _MARGIN) * np.sqrt(lengths)
            surplus = evidence - _evidence_needed(evidence, has_text=lengths > 0)
            best = surplus.argmax(0)
            is_fitting = surplus.max(0) > 0
        else:  # A module then takes the lines that fit it as well as most of its own do.
            best = fits.argmax(0)
            usual_fits = np.array([profile.usual_fit for profile in self._profiles.values()])
            is_fitting = fits.max(0) > usual_fits[best]
        if self._base:
            best[~is_fitting] = -1
        return [names[index] for index in best]


def _evidence_needed(evidence: Matrix, has_text: NDArray[np.bool_]) -> Matrix:
    """Return [modules, lines], from the evidence of each line's neighbours."""
    is_clear = (evidence > _CLEAR_EVIDENCE) & (evidence == evidence.max(0))
    neighbours = np.maximum(_among_neighbours(has_text[None]), _FEWEST_NEIGHBOURS)
    shares = _among_neighbours(is_clear) / neighbours
    return np.interp(shares, [_SHARE_BY_CHANCE, _SHARE_OF_A_DOMAIN], [_EVIDENCE_ALONE, 0])


def _among_neighbours(flags: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Count, along each row, the flags near each line but its own."""
    sums = np.pad(flags, ((0, 0), (_NEIGHBOURS + 1, _NEIGHBOURS))).cumsum(1, dtype=np.int64)
    window = 2 * _NEIGHBOURS + 1
    counts: NDArray[np.int64] = sums[:, window:] - sums[:, :-window] - flags
    return counts
