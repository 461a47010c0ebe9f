"""Publish a checkpoint to a zoo: quantise, check, profile its domain, score it, write its card."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError, require
from onmt_modular.evaluation.scores import EvaluationReport, TestSet, evaluate
from onmt_modular.export.composing import with_general_shortlist
from onmt_modular.export.folder import export_module
from onmt_modular.formats.memories import Paths
from onmt_modular.recipes.publishing.cards import write_description
from onmt_modular.recipes.publishing.domain_statistics import domain_corpus, write_domain_statistics
from onmt_modular.storage import StrPath, without_home
from onmt_modular.text.languages import Direction
from onmt_modular.training.corpus import Corpus
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.reference import BackboneReference
from onmt_modular.weights.stored.checkpoint import Checkpoint, is_checkpoint
from onmt_modular.weights.stored.trans_file import pack_trans, unpack_trans
from onmt_modular.zoo import entry as files
from onmt_modular.zoo.backbones import backbone_of, find_backbone, find_published_backbone
from onmt_modular.zoo.catalog import AUTO, BASE, ZooCatalog
from onmt_modular.zoo.editing import new_version
from onmt_modular.zoo.index import INDEX_FILE, is_entry_name, split_version
from onmt_modular.zoo.locations import LocalZoo, open_zoo, own_zoo
from onmt_modular.zoo.models import load_checkpoint

logger = logging.getLogger("onmt_modular")

_NOT_STATED = "Not stated."
_PUBLISHED_RECORD = ("step", "options", "precision", "seconds", "valid")  # none holds a path
_PUBLISHED_CORPUS_FACTS = ("name", "pairs", "weight")


@dataclass(frozen=True)
class _Release:
    """A checkpoint in the form in which it is published."""

    name: str
    checkpoint: Checkpoint
    backbone: Backbone
    packed_trans: bytes
    module: TransModule  # Trans as users will load it, after quantisation

    @property
    def kind(self) -> str:
        if self.module.trans:
            return "module"
        if self.checkpoint.whole and not self.checkpoint.only_denoises:
            return "model"
        return "backbone"

    @property
    def default_summary(self) -> str:
        basis = "" if self.checkpoint.whole else f" on {Path(self.module.backbone.name).name}"
        return f"A {self.kind} for {self.name.partition('/')[0]}{basis}."


def publish(
    model: StrPath,
    name: str,
    zoo: StrPath | None = None,
    *,
    summary: str | None = None,
    credit: str = _NOT_STATED,
    terms: str = _NOT_STATED,
    data: tuple[Paths, Paths] | None = None,
    tests: Sequence[TestSet] = (),
    with_ct2: bool = False,
    backbone: str | None = None,
    encoding: str = "utf-8",
    force: bool = False,
) -> Path:
    """Add a model to a zoo, and return the entry's folder.

    For a name that ends in `/base`, `model` is a backbone. `data` is text of the domain, by
    default the first corpus that the checkpoint trained on. The card shows scores on `tests`.

    If the zoo has the name, this becomes its next version, and the earlier ones are kept. So
    `force`, which once allowed that, has no effect.
    """
    require("torch", "Publishing")
    target = open_zoo(zoo or own_zoo())
    if not isinstance(target, LocalZoo):
        raise ModularError(f"Publish to a folder, then upload that folder to {target}.")
    catalog = ZooCatalog([target.folder] if (target.folder / INDEX_FILE).is_file() else [])
    checkpoint, found = _load(model, name, backbone, catalog)
    translates = not checkpoint.only_denoises
    if not translates and (tests or with_ct2 or name.endswith(f"/{BASE}")):
        raise ModularError(
            f"{model} has only learnt to denoise, so it cannot be tested, exported or named "
            f"{BASE}. Publish it under a name such as {name.partition('/')[0]}/backbone."
        )
    release = _prepare(name, checkpoint, found, catalog, shared=target if zoo else None)
    corpus = domain_corpus(checkpoint, data, encoding) if translates else None
    summary = summary or release.default_summary
    with new_version(target.folder, name, release.kind, summary) as folder:
        _write_weights(release, folder)
        description = _describe(release, summary, corpus)
        description |= {"credit": credit, "terms": terms, "scores": None, "probes": None}
        if translates:
            description |= _export_and_score(release, corpus, folder, tests, with_ct2, catalog)
        write_description(name, description, folder)
    return target.folder / name


def _load(
    model: StrPath, name: str, backbone: str | None, catalog: ZooCatalog
) -> tuple[Checkpoint, Backbone]:
    """Load the model and its backbone, and check that the entry's name suits them."""
    direction, _, domain = name.partition("/")
    if (plain := split_version(name)[0]) != name:
        raise ModularError(f"The zoo numbers the versions. Publish under the name {plain}.")
    if not is_entry_name(name) or domain == AUTO:
        raise ModularError(
            f"'{name}' cannot name a module. Use the form en-de/law: small letters, digits, - "
            f"and _. The name {AUTO} is taken."
        )
    named = Direction(*direction.split("-"))
    if domain == BASE and not is_checkpoint(model):
        found = find_backbone(os.fspath(model), catalog)
        listed = catalog.listed(found.reference.name)
        if not (listed and listed.is_whole):
            return Checkpoint(TransModule(found.reference, named, {})), found
        model = listed.name
    checkpoint = load_checkpoint(model, catalog)
    module, whole = checkpoint.module, checkpoint.whole
    if domain == BASE and whole is None:
        raise ModularError(f"{name} is the name of a bare backbone. Give the module another.")
    if whole and checkpoint.only_denoises:
        whole.tokenizer(named)  # refuses languages that it has no tags for
    elif named.short_name != (wanted := module.direction.short_name):
        raise ModularError(f"The name must begin {wanted}/, for the languages of {model}.")
    return checkpoint, backbone_of(checkpoint, catalog, backbone)


def _prepare(
    name: str,
    checkpoint: Checkpoint,
    backbone: Backbone,
    catalog: ZooCatalog,
    shared: LocalZoo | None,
) -> _Release:
    """Quantise Trans, and refer to the backbone by a name that others can use."""
    if checkpoint.whole:  # the entry is its own backbone
        reference = replace(backbone.reference, name=name)
    else:
        reference = _shareable_reference(backbone.reference, catalog, shared)
    packed = pack_trans(checkpoint.module.trans)
    module = replace(checkpoint.module, backbone=reference, trans=unpack_trans(packed))
    return _Release(name, checkpoint, backbone, packed, module)


def _shareable_reference(
    reference: BackboneReference, catalog: ZooCatalog, shared: LocalZoo | None
) -> BackboneReference:
    """Name a local backbone by its published copy, or else by a path that names no user.

    The module cannot find the backbone without that path, which also serves a shared disk.
    """
    copy = find_published_backbone(reference, catalog)
    is_elsewhere = str(copy.zoo) != str(shared) if copy else os.path.exists(reference.name)
    if shared and is_elsewhere:
        logger.warning(
            f"The backbone {reference.name} is not in the zoo {shared}, so others will need a "
            "copy and --backbone. If it was trained here, `zoo add` it first."
        )
    return replace(reference, name=copy.name if copy else without_home(reference.name))


def _write_weights(release: _Release, folder: Path) -> None:
    if release.checkpoint.whole:
        for file_name, content in release.checkpoint.whole.pack().items():
            (folder / file_name).write_bytes(content)
    if release.module.trans:
        (folder / files.WEIGHTS).write_bytes(release.packed_trans)


def _describe(release: _Release, summary: str, corpus: Corpus | None) -> dict[str, Any]:
    """Return what `module.json` says of the model and its training."""
    record = release.checkpoint.record
    sampled = [{"name": "text", "pairs": len(corpus), "weight": 1}] if corpus else []
    corpora = record.get("data", sampled)
    return {
        "format_version": files.VERSION,
        "kind": release.kind,
        "summary": summary,
        **release.module.describe(),
        "backbone_translates": release.backbone.translates(release.module.direction),
        "recipe": {key: record[key] for key in _PUBLISHED_RECORD if key in record},
        "data": [{key: each[key] for key in _PUBLISHED_CORPUS_FACTS} for each in corpora],
    }


def _export_and_score(
    release: _Release,
    corpus: Corpus | None,
    folder: Path,
    tests: Sequence[TestSet],
    keep_export: bool,
    catalog: ZooCatalog,
) -> dict[str, Any]:
    """Write the domain's statistics, check an export, and return the `scores` and `probes`."""
    module, backbone = release.module, release.backbone
    own = write_domain_statistics(
        corpus, backbone.pipeline(module.direction, module.spelling), folder
    )
    shortlist = with_general_shortlist(own, module, catalog) if keep_export else None
    probes = export_module(module, backbone, folder / files.CT2, shortlist=shortlist)
    scores = _score(release, folder, tests).to_dict() if tests else None
    if not keep_export:
        shutil.rmtree(folder / files.CT2)
    return {"scores": scores, "probes": asdict(probes)}


def _score(release: _Release, folder: Path, tests: Sequence[TestSet]) -> EvaluationReport:
    """Score the exported module, beside its bare backbone if that translates."""
    module, backbone = release.module, release.backbone
    bare = folder / "bare"
    labels = {str(folder / files.CT2): release.name}
    if module.trans and backbone.translates(module.direction):
        export_module(module.bare(), backbone, bare)
        labels = {str(bare): f"{module.direction.short_name}/{BASE}", **labels}
    report = evaluate(list(labels), tests)
    shutil.rmtree(bare, ignore_errors=True)
    scores = [replace(score, model=labels[score.model]) for score in report.scores]
    return replace(report, scores=scores)
