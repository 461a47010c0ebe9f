"""Full fine-tuning and LoRA of T5, with `transformers` and PEFT, on our examples."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.nn.batch import Example
from onmt_modular.weights.readers.pretrained import Pretrained

BACKBONE = "google-t5/t5-small"
LORA_RANK = 16
IGNORED_LABEL = -100  # `transformers` leaves it out of the loss


def padded(sentences: Sequence[Sequence[int]], padding: int) -> torch.Tensor:
    return pad_sequence(
        [torch.tensor(ids) for ids in sentences], batch_first=True, padding_value=padding
    )


class FineTuner:
    """Trains T5 with AdamW: LoRA on `lora_targets`, or without those all its weights."""

    def __init__(
        self, lora_targets: list[str] | str | None, bf16: bool, backbone: str = BACKBONE
    ) -> None:
        from peft import LoraConfig, get_peft_model
        from transformers import T5ForConditionalGeneration

        model: Any = T5ForConditionalGeneration.from_pretrained(backbone, dropout_rate=0.0)
        if lora_targets:
            config = LoraConfig(r=LORA_RANK, task_type="SEQ_2_SEQ_LM", target_modules=lora_targets)
            model = get_peft_model(model, config)
        self._model = model.train()
        self._bf16 = bf16
        self._has_lora = bool(lora_targets)
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self._optimizer = torch.optim.AdamW(self._parameters, weight_decay=0, fused=True)

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        sources = padded([source for source, _ in batch], 0)
        labels = padded([target[1:] for _, target in batch], IGNORED_LABEL)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
            return self._model(input_ids=sources, attention_mask=sources != 0, labels=labels).loss

    def step(self, batch: Sequence[Example], rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = rate
        self.loss(batch).backward()
        self._optimizer.step()
        self._optimizer.zero_grad()

    def save(self, folder: Path) -> None:
        model = self._model.merge_and_unload() if self._has_lora else self._model
        model.save_pretrained(folder)
        shutil.copy(Pretrained.find(BACKBONE).folder / "spiece.model", folder)
