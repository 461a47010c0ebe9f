"""Publish a checkpoint to a zoo: quantise, check, profile its domain, score it, write its card."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import Report, TestSet, evaluate
from onmt_modular.export.composing import with_general_shortlist
from onmt_modular.export.folder import export_module
from onmt_modular.formats.memories import Paths
from onmt_modular.recipes.publishing.cards import write_description
from onmt_modular.recipes.publishing.domain_statistics import describe_domain, domain_corpus
from onmt_modular.storage import StrPath, without_home
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.checkpoint import Checkpoint, is_checkpoint
from onmt_modular.weights.module import Module
from onmt_modular.weights.module_file import pack_trans, unpack_trans
from onmt_modular.weights.reference import BackboneReference
from onmt_modular.zoo import entry as files
from onmt_modular.zoo.backbones import matching_backbone, published_copy, refuse_orphaning
from onmt_modular.zoo.catalog import AUTO, BASE, ZooCatalog
from onmt_modular.zoo.editing import new_entry
from onmt_modular.zoo.index import INDEX_FILE, is_name
from onmt_modular.zoo.models import load_checkpoint
from onmt_modular.zoo.places import FolderPlace, own_zoo, parse_place

logger = logging.getLogger("onmt_modular")

_NOT_STATED = "Not stated."
_PUBLISHED_RECORD = ("step", "options", "precision", "seconds", "valid")  # no paths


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
    """Return the entry's folder. For a name that ends in `/base`, `model` is a backbone.

    `data` is text of the domain, by default the first corpus that the checkpoint trained on.
    The card shows scores on `tests`.
    """
    place = parse_place(zoo or own_zoo())
    if not isinstance(place, FolderPlace):
        raise ModularError(f"Publish to a folder, then upload that folder to {place}.")
    catalog = ZooCatalog([place.folder] if (place.folder / INDEX_FILE).is_file() else [])
    checkpoint, found = _checkpoint_and_backbone(model, name, backbone, catalog)
    packed, direction = pack_trans(checkpoint.module.trans), checkpoint.module.direction
    if force:
        refuse_orphaning(catalog.entries().get(name), catalog, found.reference.sha256)
    reference = found.reference
    if not checkpoint.whole:
        reference = _shareable(reference, catalog, place if zoo else None)
    module = Module(reference, direction, unpack_trans(packed))
    only_denoises = checkpoint.only_denoises
    is_model = checkpoint.whole is not None and not only_denoises
    kind = "module" if module.trans else "model" if is_model else "backbone"
    if only_denoises and (tests or with_ct2 or name.endswith(f"/{BASE}")):
        raise ModularError(
            f"{model} has only learnt to denoise, so it cannot be tested, exported or named "
            f"{BASE}. Publish it under a name such as {name.partition('/')[0]}/backbone."
        )
    corpus = None if only_denoises else domain_corpus(checkpoint, data, encoding)
    used = [{"name": "text", "pairs": len(corpus), "weight": 1}] if corpus else []
    basis = "" if checkpoint.whole else f" on {Path(reference.name).name}"
    summary = summary or f"A {kind} for {name.partition('/')[0]}{basis}."
    with new_entry(place.folder, name, kind, summary, replace=force) as folder:
        content = checkpoint.whole.pack() if checkpoint.whole else {}
        content |= {files.WEIGHTS: packed} if module.trans else {}
        for file_name, each in content.items():
            (folder / file_name).write_bytes(each)
        probes = scores = None
        if not only_denoises:
            shortlist = describe_domain(corpus, found.pipeline(direction), folder)
            shortlist = with_general_shortlist(shortlist, module, catalog) if with_ct2 else None
            probes = export_module(module, found, folder / files.CT2, shortlist=shortlist)
            if tests:
                scores = _score(name, module, found, folder, tests)
            if not with_ct2:
                shutil.rmtree(folder / files.CT2)
        record = checkpoint.record
        description = {
            "format_version": files.VERSION,
            "kind": kind,
            "summary": summary,
            **module.describe(),
            "backbone_translates": found.translates(module.direction),
            "recipe": {key: record[key] for key in _PUBLISHED_RECORD if key in record},
            "data": [_without_paths(each) for each in record.get("data", used)],
            "credit": credit,
            "terms": terms,
            "scores": scores.to_dict() if scores else None,
            "probes": probes and asdict(probes),
        }
        write_description(name, description, folder)
    return place.folder / name


def _checkpoint_and_backbone(
    model: StrPath, name: str, backbone: str | None, catalog: ZooCatalog
) -> tuple[Checkpoint, Backbone]:
    direction, _, domain = name.partition("/")
    if not is_name(name) or domain == AUTO:
        raise ModularError(
            f"'{name}' cannot name a module. Use the form en-de/law: small letters, digits, - "
            f"and _. The name {AUTO} is taken."
        )
    named = Direction(*direction.split("-"))
    if domain == BASE and not is_checkpoint(model):
        found = Backbone(os.fspath(model))
        return Checkpoint(Module(found.reference, named, {})), found
    checkpoint = load_checkpoint(model, catalog)
    module, whole = checkpoint.module, checkpoint.whole
    if domain == BASE and whole is None:
        raise ModularError(f"{name} is the name of a bare backbone. Give the module another.")
    if whole and checkpoint.only_denoises:
        whole.tokenizer(named)  # refuses languages that it has no tags for
    elif named.short_name != (wanted := module.direction.short_name):
        raise ModularError(f"The name must begin {wanted}/, for the languages of {model}.")
    if whole:  # from now on, it goes by the entry's name
        return checkpoint, Backbone(name, model=whole)
    return checkpoint, matching_backbone(module.backbone, catalog, backbone)


def _shareable(
    reference: BackboneReference, catalog: ZooCatalog, shared: FolderPlace | None
) -> BackboneReference:
    """Name a local backbone by its published copy, or else by a path that names no user.

    The module cannot find the backbone without that path, which also serves a shared disk.
    """
    copy = published_copy(reference, catalog)
    if shared and (str(copy.place) != str(shared) if copy else os.path.exists(reference.name)):
        logger.warning(
            f"The backbone {reference.name} is not in the zoo {shared}, so others will need a "
            "copy and --backbone. If it was trained here, `zoo add` it first."
        )
    return replace(reference, name=copy.name if copy else without_home(reference.name))


def _score(
    name: str, module: Module, backbone: Backbone, folder: Path, tests: Sequence[TestSet]
) -> Report:
    """The module beside its bare backbone, if that translates at all."""
    bare, labels = folder / "bare", {str(folder / files.CT2): name}
    if module.trans and backbone.translates(module.direction):
        export_module(replace(module, trans={}), backbone, bare)
        labels = {str(bare): f"{module.direction.short_name}/{BASE}", **labels}
    report = evaluate(list(labels), tests)
    shutil.rmtree(bare, ignore_errors=True)
    return replace(report, scores=[replace(s, model=labels[s.model]) for s in report.scores])


def _without_paths(corpus: Mapping[str, Any]) -> dict[str, Any]:
    return {key: corpus[key] for key in ("name", "pairs", "weight")}
