"""The seams through which `onmt_server` serves our models with plain text."""

import os
from collections.abc import Mapping
from typing import Any

from onmt.translate import ServerModelError

from onmt_modular.errors import ModularError
from onmt_modular.limits import check_lengths
from onmt_modular.plugin.building import Vocabs
from onmt_modular.plugin.commands import errors_as_exits
from onmt_modular.plugin.options import is_modular
from onmt_modular.text.pairs import unframed_pair
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.index import is_entry_name

_COMMAND = "onmt.bin.server"


def check_model_config(stock: Any, config: Mapping[str, Any], root: str) -> None:
    """Allow zoo names, where stock requires every model to be a file under `models_root`."""
    files = [model for model in config["models"] if not _is_zoo_name(model, root)]
    stock({**config, "models": files}, root)


def parse_opt(stock: Any, server_model: Any, options: dict[str, Any]) -> Any:
    """Keep a zoo name as it is, where stock would join it to `models_root`."""
    root = server_model.model_root
    models = options["models"]
    first = models if isinstance(models, str) else models[0]
    if _is_zoo_name(first, root):
        ZooCatalog().find(first)
        server_model.model_root = ""
    try:
        opt = stock(server_model, options)
    finally:
        server_model.model_root = root
    if is_modular(opt):
        from onmt_modular.plugin.translator import checked_options

        checked_options(opt)  # at the start, and not at the first request
    return opt


def init_server_model(stock: Any, server_model: Any, *arguments: Any, **named: Any) -> None:
    """Refuse a `tokenizer` or `features`, which stock would apply before the model's own."""
    with errors_as_exits(_COMMAND):
        stock(server_model, *arguments, **named)
        splits_text = server_model.tokenizers_opt or server_model.features_opt
        if is_modular(server_model.opt) and splits_text and not server_model.ct2_model:
            raise ModularError(
                f"Model {server_model.model_id} brings its own tokenizer. "
                "Remove `tokenizer` and `features`."
            )


def run(stock: Any, server_model: Any, inputs: Any) -> Any:
    """Answer with the reason why a model cannot load, where stock fails and keeps its lock."""
    try:
        return stock(server_model, inputs)
    except ModularError as error:
        server_model.loading_lock.set()
        raise ServerModelError(str(error)) from None


def unload(stock: Any, server_model: Any) -> None:
    """Skip a model that is not loaded, which stock tries to unload after an error."""
    if server_model.loaded or not is_modular(server_model.opt):
        stock(server_model)


def maybe_preprocess(stock: Any, server_model: Any, request: dict[str, Any]) -> Any:
    """Keep the character U+FFE8 as text, where stock reads it as a word feature and fails."""
    if is_modular(server_model.opt) and request.get("src") is not None:
        request = dict(request)
        source = request.pop("src").strip()
        request |= {"seg": [source], "ref": [request.get("ref")], "src_feats": [None], "n_seg": 1}
    return stock(server_model, request)


def textbatch_to_tensor(
    stock: Any, vocabs: Any, batch: list[dict[str, Any]], device: Any, is_train: bool = False
) -> Any:
    """Tokenise plain text, and keep it beside its ids, where stock splits it at spaces."""
    if not isinstance(vocabs, Vocabs):
        return stock(vocabs, batch, device, is_train)
    texts = {"src_text": [example["src"]["src"] for example in batch]}
    check_lengths(texts["src_text"])
    has_targets = all(example.get("tgt") for example in batch)
    targets = [example["tgt"]["tgt"] if has_targets else "" for example in batch]
    if has_targets:
        texts["tgt_text"] = targets
    examples = []
    for pair in zip(texts["src_text"], targets, strict=True):
        source, target = unframed_pair(vocabs.pipeline, *pair)
        source = vocabs.pipeline.tokenizer.framed(source)
        stock_target = {"tgt": " ".join(target)} if has_targets else None
        examples.append({"src": {"src": " ".join(source)}, "tgt": stock_target})
    ((tensors, bucket),) = stock(vocabs, examples, device, is_train)
    return [(tensors | texts, bucket)]


def _is_zoo_name(model: str, root: str) -> bool:
    return is_entry_name(model) and not os.path.exists(os.path.join(root, model))
