"""Publish what `adapt` has trained, unless the zoo has it already."""

import shutil
import tempfile
from pathlib import Path

from onmt_modular.recipes.adapt.request import Request
from onmt_modular.recipes.publishing.publish import publish
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.trans_file import pack_trans
from onmt_modular.zoo.editing import new_version
from onmt_modular.zoo.entry import PROFILE, SHORTLIST, WEIGHTS, ZooEntry
from onmt_modular.zoo.locations import LocalZoo, own_zoo


def release(request: Request, checkpoint: Path, summary: str, corrected: ZooEntry | None) -> str:
    """Return the published name, with its version.

    `corrected` is an entry whose domain the module keeps, since a few pairs describe none.
    """
    zoo = request.zoo or own_zoo()
    current = request.catalog().entries().get(request.name)
    if current and isinstance(current.zoo, LocalZoo) and current.zoo.folder == zoo:
        weights = pack_trans(Checkpoint.load(checkpoint).module.trans)
        if WEIGHTS in current.listing.files and current.read(WEIGHTS) == weights:
            return current.pinned_name
    if corrected is None:
        publish(checkpoint, request.name, request.zoo, summary=summary)
    else:
        terms = {key: corrected.description[key] for key in ("credit", "terms")}
        with tempfile.TemporaryDirectory() as staging:
            staged = publish(checkpoint, request.name, staging, summary=summary, **terms)
            _inherit_domain(corrected, staged)
            with new_version(zoo, request.name, "module", summary) as folder:
                shutil.copytree(staged, folder, dirs_exist_ok=True)
    return request.catalog().find(request.name).pinned_name


def _inherit_domain(entry: ZooEntry, folder: Path) -> None:
    """Give the files in the folder the entry's routing profile, and add its shortlist."""
    if profile := entry.profile():
        profile.save(folder / PROFILE)
    if shortlist := entry.shortlist():
        (shortlist | Shortlist.load(folder / SHORTLIST)).save(folder / SHORTLIST)
