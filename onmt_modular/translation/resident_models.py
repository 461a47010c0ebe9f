"""Models for the torch engine: one copy of each backbone, and a few megabytes for each module."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import torch
from cachetools import LRUCache

from onmt_modular.engines.protocol import NO_SHORTLIST
from onmt_modular.engines.torch_search import Scheduler, TorchEngine
from onmt_modular.errors import ModularError
from onmt_modular.export.composing import with_general_shortlist
from onmt_modular.nn.inference import pack_for_inference
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import Precision, best_precision
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.translation.settings import Settings
from onmt_modular.weights.architecture import Arrays, map_tied
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.reference import BackboneReference
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import find_entry, load_checkpoint, with_backbone

_PRECISIONS: dict[str, Precision] = {"int8": "int8", "float32": "fp32", "bfloat16": "bf16"}
# In nats behind the best hypothesis. They were chosen on valid lines of four domains.
_MARGIN = 1.0
_FAST_MARGIN = 0.3


class _Module(NamedTuple):
    engine: TorchEngine
    bare: TransModule | None  # its backbone alone, if that translates


class _Resident:
    """A loaded backbone, with the modules that run on it."""

    def __init__(self, backbone: Backbone, scheduler: Scheduler, settings: Settings) -> None:
        backbone.release_weights()
        self.scheduler = scheduler
        self.tokenizer = cache(backbone.tokenizer)
        self.translates = cache(backbone.translates)
        self.modules: dict[str, _Module] = {}
        self._settings = settings

    def engine(self, module: TransModule, shortlist: Shortlist | None = None) -> TorchEngine:
        model = self.scheduler.backbone.with_module(module.trans)
        pack_for_inference(model.trans)
        direction, positions = module.direction, model.architecture.max_positions
        pipeline = TextPipeline(self.tokenizer(direction), direction, positions, module.spelling)
        margin = _FAST_MARGIN if self._settings.fast else _MARGIN
        margin = margin if self._settings.prune else math.inf
        return TorchEngine(self.scheduler, model, pipeline, margin, shortlist)


class ResidentModels:
    """Loads each model on first use. It keeps `keep_loaded` backbones, with all their modules."""

    def __init__(
        self, settings: Settings, catalog: ZooCatalog, threads: int, keep_loaded: int
    ) -> None:
        if settings.quantization not in _PRECISIONS:
            raise ModularError(
                f"The torch engine has no {settings.quantization}. Use {', '.join(_PRECISIONS)}, "
                "or the engine ct2."
            )
        if settings.device == "cuda" and not torch.cuda.is_available():
            raise ModularError("The device cuda was asked for, but torch finds no GPU here.")
        self._settings, self._catalog, self._threads = settings, catalog, threads
        self._residents = LRUCache[BackboneReference, _Resident](keep_loaded)
        self._lookup = threading.Lock()
        self._loading = threading.Lock()  # held for long, so a loaded model never needs it

    def engine(self, name: str, is_bare: bool = False) -> TorchEngine:
        """Return a model's engine, or that of its bare backbone."""
        resident, module = self._loaded(name)
        return resident.engine(module.bare) if is_bare and module.bare else module.engine

    def bare_backbone(self, name: str) -> str | None:
        """Return the hash of a module's backbone, if that translates alone."""
        bare = self._loaded(name)[1].bare
        return bare.backbone.sha256 if bare else None

    def forget(self, name: str | None) -> None:
        with self._lookup:
            for resident in self._residents.values():
                for own in [own for own in resident.modules if name in (None, own)]:
                    del resident.modules[own]

    def _loaded(self, name: str) -> tuple[_Resident, _Module]:
        if found := self._find(name):
            return found
        # A thread that has used OpenMP cannot use it again after a fork, so the caller's does not.
        with self._loading, ThreadPoolExecutor(1) as aside:
            return self._find(name) or aside.submit(self._load, name).result()

    def _find(self, name: str) -> tuple[_Resident, _Module] | None:
        with self._lookup:
            for reference, resident in list(self._residents.items()):
                if name in resident.modules:
                    return self._residents[reference], resident.modules[name]  # now the latest
        return None

    def _load(self, name: str) -> tuple[_Resident, _Module]:
        settings, catalog = self._settings, self._catalog
        checkpoint = load_checkpoint(name, catalog)
        module, shortlist = checkpoint.module, None
        _refuse_non_finite(module.trans, name)
        if settings.fast:
            entry = find_entry(name, catalog)
            own = entry.shortlist() if entry else None
            if (shortlist := with_general_shortlist(own, module, catalog)) is None:
                raise ModularError(NO_SHORTLIST)
        with self._lookup:
            resident = self._residents.get(module.backbone)
        if resident is None or checkpoint.only_denoises:
            _, backbone = with_backbone(checkpoint, name, catalog, settings.backbone)
            resident = _Resident(backbone, self._scheduler_for(backbone), settings)
        has_bare = module.trans and resident.translates(module.direction)
        loaded = _Module(resident.engine(module, shortlist), module.bare() if has_bare else None)
        with self._lookup:
            self._residents[module.backbone] = resident
            resident.modules[name] = loaded
        return resident, loaded

    def _scheduler_for(self, backbone: Backbone) -> Scheduler:
        """The same weights are loaded once, also under several names with their own tokenizers."""
        sha256, architecture = backbone.reference.sha256, backbone.weights.architecture
        with self._lookup:
            for reference, resident in list(self._residents.items()):
                loaded = resident.scheduler.backbone
                if reference.sha256 == sha256 and loaded.architecture == architecture:
                    return resident.scheduler
        _refuse_non_finite(backbone.weights.arrays, backbone.reference.name)
        device = torch.device(self._settings.device)
        precision = _PRECISIONS[self._settings.quantization]
        if precision == "int8" and device.type != "cpu":
            precision = best_precision(device)
        model = ModularModel(backbone.weights, {}, precision, device).eval()
        pack_for_inference(model)
        return Scheduler(model, self._settings.beam, self._threads)


def _refuse_non_finite(arrays: Arrays, model: str) -> None:
    """Quantising would turn a NaN into an ordinary number."""
    is_finite = map_tied(arrays, lambda name: bool(torch.from_numpy(arrays[name]).sum().isfinite()))
    if damaged := [name for name in arrays if not is_finite[name]]:
        raise ModularError(f"{model} is damaged: {damaged[0]} holds numbers that are not finite.")
