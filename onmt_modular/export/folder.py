"""Write a module and its backbone as one folder that plain CTranslate2 loads."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.export.parity import Probes
from onmt_modular.export.reordering import with_specials_first
from onmt_modular.export.spec import write_model
from onmt_modular.storage import StrPath, atomic_folder
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.exported import (
    FIXED_NAMES,
    QUANTIZATIONS,
    VMAP_FILE,
    ExportDescription,
    is_export,
    write_checksums,
)
from onmt_modular.weights.module import Module
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.trans import with_trans


def export_module(
    module: Module,
    backbone: Backbone,
    output: StrPath,
    quantization: str = "int8",
    *,
    probes: Probes | None = None,
    shortlist: Shortlist | None = None,
) -> Probes:
    """Without `probes` from an earlier export of this module, the torch model gives new ones."""
    if quantization not in QUANTIZATIONS:
        raise ModularError(f"The quantization must be one of: {', '.join(QUANTIZATIONS)}.")
    pipeline = backbone.pipeline(module.direction)
    tokenizer, weights = pipeline.tokenizer, with_trans(backbone.weights, module.trans)
    check = partial(_check_replaceable, tokenizer_files=set(tokenizer.files))
    # Rounding would hide a small error of structure, so a new module is checked in float32 too.
    formats = [quantization] if probes else ["float32", quantization]
    probes = probes or Probes.from_torch(backbone.weights, module.trans, tokenizer)
    written = with_specials_first(weights, tokenizer) if shortlist else (weights, tokenizer)
    with atomic_folder(output, check) as draft:
        for checked in dict.fromkeys(formats):
            write_model(*written, draft, checked)
            probes.check(draft, checked)
        if shortlist:
            shortlist.write_vmap(draft / VMAP_FILE, tokenizer)
        for name, content in tokenizer.files.items():
            (draft / name).write_bytes(content)
        description = ExportDescription(
            module.direction, tokenizer.settings, pipeline.max_positions, quantization
        )
        description.save(draft)
        write_checksums(draft)
    return probes


def _check_replaceable(output: Path, tokenizer_files: set[str]) -> None:
    """An earlier export may be replaced, unless the user has put files of their own in it."""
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
