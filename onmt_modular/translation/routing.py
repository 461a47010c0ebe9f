"""`auto`: send each line to the module whose domain it fits best, or to the bare backbone."""

from collections.abc import Sequence

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.normalizing import clean
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.routing_profile import Strings

# Nats per string. A module harms general text more than the backbone harms a domain's.
_MARGIN = 0.06


class Router:
    def __init__(self, direction: str, catalog: ZooCatalog) -> None:
        modules, base = catalog.modules(direction), catalog.base(direction)
        self._profiles = {entry.name: found for entry in modules if (found := entry.profile())}
        self._general = base.profile() if base else None
        self._names = [*self._profiles, *([f"{direction}/{BASE}"] if base else [])]
        if not self._names:
            raise ModularError(f"No zoo has a module to route {direction} to. See `zoo list`.")

    def route(self, lines: Sequence[str]) -> list[str]:
        if not lines or len(self._names) == 1:
            return self._names * len(lines)
        strings = Strings([clean(line) for line in lines])
        fits = np.array([profile.fit(strings) for profile in self._profiles.values()])
        best = fits.argmax(0)
        if self._general:
            needed = self._general.fit(strings) + _MARGIN
        else:
            needed = np.array([profile.usual_fit for profile in self._profiles.values()])[best]
        if len(self._names) > len(self._profiles):
            best[fits.max(0) <= needed] = -1
        return [self._names[index] for index in best]
