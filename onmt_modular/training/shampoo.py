"""One-sided Shampoo: a matrix steps along its momentum, whitened on its shorter side.

This is Muon's step with the whitening kept for a few steps, which gives most of Muon's gain over
Adam at a quarter of its cost. Vectors take Adam's step.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from onmt_modular.nn.prepacked import prepacked_product

# The size of an entry of the step, relative to the rate; about what Adam's is.
_STEP_SIZE = 0.22
# Directions with less than this share of the momentum's energy are not raised in full.
_NOISE_FLOOR = 1e-6
_FIRST_STEPS = 4  # each has a new whitening
_COVARIANCE_UPDATE = 0.5  # the weight of a new covariance in its running mean
_TINY = 1e-30

ADAM_SETTINGS: dict[str, Any] = {"eps": 1e-12, "fused": torch.__version__ >= "2.4" or None}
_PLAIN_ADAM: dict[str, Any] = ADAM_SETTINGS | {
    "amsgrad": False,
    "weight_decay": 0.0,
    "maximize": False,
}


class Shampoo:
    """The optimizer, with as much of `torch.optim.Optimizer`'s interface as training needs.

    It is no subclass of that, whose constructor would import torch's compiler.
    """

    def __init__(
        self, groups: list[dict[str, Any]], dtype: torch.dtype, refresh_every: int
    ) -> None:
        """Each group has one parameter. The whitening is renewed every `refresh_every` steps."""
        self.param_groups, self._dtype, self._refresh_every = groups, dtype, refresh_every
        self._state: dict[int, dict[str, Any]] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._state}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        device = self.param_groups[0]["params"][0].device
        self._state = {
            index: {k: v.to(device) if torch.is_tensor(v) else v for k, v in state.items()}
            for index, state in stored["state"].items()
        }

    @torch.no_grad()
    def step(self) -> None:
        for index, group in enumerate(self.param_groups):
            [parameter] = group["params"]
            state = self._state.setdefault(index, {})
            if not state:
                state.update(count=0, momentum=torch.zeros_like(parameter))
            state["count"] += 1
            if parameter.dim() == 2:
                self._matrix_step(parameter, state, group)
            else:
                _adam_step(parameter, state, group)

    def _matrix_step(self, parameter: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        gradient, beta1 = parameter.grad, group["betas"][0]
        assert gradient is not None
        momentum = state["momentum"].lerp_(gradient, 1 - beta1)
        nesterov = gradient.lerp_(momentum, beta1)
        direction = self._whitened(nesterov, state)
        size = _STEP_SIZE * direction.numel() ** 0.5 / (direction.norm() + _TINY)
        parameter.addcmul_(direction, size, value=-group["lr"])

    def _whitened(self, matrix: Tensor, state: dict[str, Any]) -> Tensor:
        """Return M (M'M)^(-1/2) for a tall matrix M, and (MM')^(-1/2) M for a wide one."""
        tall = matrix.shape[0] >= matrix.shape[1]
        if state["count"] < _FIRST_STEPS or state["count"] % self._refresh_every == 0:
            covariance = _times_own_transpose(matrix.T if tall else matrix)
            covariance /= covariance.trace() + _TINY
            state["covariance"] = state.get("covariance", covariance).lerp(
                covariance, _COVARIANCE_UPDATE
            )
            eigenvalues, eigenvectors = torch.linalg.eigh(state["covariance"])
            roots = (eigenvalues.clamp_min(0) + _NOISE_FLOOR).pow(-0.25)
            state["whitening"] = _times_own_transpose(eigenvectors * roots)
        matrix, whitening = matrix.to(self._dtype), state["whitening"].to(self._dtype)
        result: Tensor = (matrix @ whitening if tall else whitening @ matrix).float()
        return result


def _times_own_transpose(matrix: Tensor) -> Tensor:
    """Return MM' in float32. On AMD's CPUs with AVX-512, torch's own product is half as fast."""
    matrix = matrix.contiguous()
    return prepacked_product(matrix, None, "fp32")(matrix)


def _adam_step(parameter: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    assert parameter.grad is not None
    if "square" not in state:
        state["square"] = torch.zeros_like(parameter)
    beta1, beta2 = group["betas"]
    adam(
        params=[parameter],
        grads=[parameter.grad],
        exp_avgs=[state["momentum"]],
        exp_avg_sqs=[state["square"]],
        max_exp_avg_sqs=[],
        state_steps=[parameter.new_full((), state["count"] - 1)],
        lr=group["lr"],
        beta1=beta1,
        beta2=beta2,
        **_PLAIN_ADAM,
    )
