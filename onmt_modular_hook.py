"""Load the onmt-modular plugin right after OpenNMT-py is imported, which loads none itself.

A `.pth` file imports this at the start of every Python process, so it imports next to nothing.
Set ONMT_MODULAR_DISABLE=1 to turn it off.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _LazyModule(type(sys)):  # type: ignore[misc]
    """A placeholder that imports the real module when one of its public names is used."""

    def withdraw(self) -> None:
        """Leave `sys.modules`, so that the next import finds the real module."""
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.withdraw()
        return getattr(__import__(self.__name__), name)


class _LoaderWithPlugin:
    """Runs OpenNMT-py's own loader, and then imports the plugin."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        import gc
        import warnings

        # Newer versions of torch warn six times about decorators in layers that we never use.
        warnings.filterwarnings("ignore", "`torch.cuda.amp.custom_", FutureWarning, r"onmt\.")
        was_collecting = gc.isenabled()
        gc.disable()  # collecting garbage among torch's new objects takes time and finds none
        # Importing spaCy is a third of the start-up time, and only one transform uses it.
        spacy = _LazyModule("spacy")
        sys.modules.setdefault("spacy", spacy)
        try:
            self._loader.exec_module(module)
            __import__("onmt_modular.plugin")
        finally:
            spacy.withdraw()
            gc.freeze()
            if was_collecting:
                gc.enable()


class _Finder:
    """Gives `onmt` our loader. It stays installed, since a module may be found and not run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "onmt" or os.environ.get("ONMT_MODULAR_DISABLE", "") not in ("", "0"):
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _LoaderWithPlugin(spec.loader)  # type: ignore[assignment]
                return spec
        return None


sys.meta_path.insert(0, _Finder())
