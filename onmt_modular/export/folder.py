"""Write a module and its backbone as one folder that plain CTranslate2 loads."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from onmt_modular.errors import ModularError, require
from onmt_modular.export.parity import ParityProbes, half_type
from onmt_modular.export.reordering import with_specials_first
from onmt_modular.export.spec import write_model
from onmt_modular.storage import StrPath, atomic_folder
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.stored.export_folder import (
    FIXED_NAMES,
    QUANTIZATIONS,
    VMAP_FILE,
    ExportDescription,
    is_export,
    write_checksums,
)
from onmt_modular.weights.trans import with_trans


def export_module(
    module: TransModule,
    backbone: Backbone,
    output: StrPath,
    quantization: str = "int8",
    *,
    probes: ParityProbes | None = None,
    shortlist: Shortlist | None = None,
) -> ParityProbes:
    """Export a module, and return the probes that it passed.

    Without `probes` from an earlier export of this module, the torch model gives new ones.
    """
    _check_quantization(quantization)
    # Rounding would hide a small error of structure, so a new module is checked in float32 too.
    formats = [quantization] if probes or quantization == "float32" else ["float32", quantization]
    if probes is None:
        tokenizer = backbone.tokenizer(module.direction)
        probes = ParityProbes.from_torch(backbone.weights, module.trans, tokenizer)
    _write_folder(module, backbone, output, formats, probes, shortlist)
    return probes


def export_bare_backbone(
    module: TransModule,
    backbone: Backbone,
    output: StrPath,
    quantization: str,
    *,
    probes: ParityProbes | None,
    shortlist: Shortlist | None = None,
) -> None:
    """Export a module's backbone alone, with no need of torch.

    The backbone has no probes of its own. The module's scores depend on all of the backbone's
    weights, so a scratch export of the module is checked in its place.
    """
    with tempfile.TemporaryDirectory() as scratch:
        export_module(module, backbone, scratch, quantization, probes=probes)
    _write_folder(module.bare(), backbone, output, [quantization], None, shortlist)


def _write_folder(
    module: TransModule,
    backbone: Backbone,
    output: StrPath,
    formats: list[str],
    probes: ParityProbes | None,
    shortlist: Shortlist | None,
) -> None:
    """Write and check the model in each of the `formats`, and keep the last."""
    tokenizer = backbone.tokenizer(module.direction)
    weights = with_trans(backbone.weights, module.trans)
    if probes and (float_type := half_type(formats[-1])):
        probes.check_half_precision(weights, tokenizer, float_type)
    ordered_tokenizer = tokenizer
    if shortlist:
        weights, ordered_tokenizer = with_specials_first(weights, tokenizer)
    check = partial(_check_replaceable, tokenizer_files=set(tokenizer.files))
    with atomic_folder(output, check) as draft:
        for quantization in formats:
            write_model(weights, ordered_tokenizer, draft, quantization)
            if probes:
                probes.check(draft, quantization)
        if shortlist:
            shortlist.write_vmap(draft / VMAP_FILE, tokenizer)
        for name, content in tokenizer.files.items():
            (draft / name).write_bytes(content)
        has_fallback = bool(module.trans) and backbone.translates(module.direction)
        description = ExportDescription(
            module.direction,
            tokenizer.settings,
            weights.architecture.max_positions,
            formats[-1],
            module.spelling,
            weights.alignment_layer,
            module.backbone.sha256 if has_fallback else None,
        )
        description.save(draft)
        write_checksums(draft)


def _check_quantization(quantization: str) -> None:
    if quantization not in QUANTIZATIONS:
        raise ModularError(f"The quantization must be one of: {', '.join(QUANTIZATIONS)}.")
    if half_type(quantization):  # only torch can compute in it on a CPU, to check it
        require("torch", f"The quantization {quantization}")


def _check_replaceable(output: Path, tokenizer_files: set[str]) -> None:
    """Refuse an output that is neither empty nor an export with only its own files."""
    if not output.is_dir():
        raise ModularError(f"{output} is a file. Name a folder to export to.")
    others = {path.name for path in output.iterdir()}
    if is_export(output):
        own = FIXED_NAMES | tokenizer_files
        with suppress(ModularError):  # exporting again is how a damaged export is repaired
            own = ExportDescription.load(output).file_names()
        others -= {name for name in own if not (output / name).is_dir()}
    if others:
        raise ModularError(
            f"{output} holds {min(others)}, which an export would remove. Name a new folder."
        )
