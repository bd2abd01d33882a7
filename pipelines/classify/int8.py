"""Linear layers that multiply in 8 bits, which an x86 processor does about twice as fast as fp32.

Each token has its own scale, so a document's score does not depend on what shares its batch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..kernels import compiled

# Without VNNI, two products are added in 16 bits, and these are the largest weights that cannot overflow there.
WEIGHT_STEPS = 63


@compiled(nogil=True, fastmath=True)
def quantize(values: np.ndarray, centre: np.ndarray, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bytes, and for each row a step and a floor: (values - centre) × gain ≈ bytes × step + floor."""
    rows, width = values.shape
    codes, steps, floors = np.empty((rows, width), np.uint8), np.empty(rows, np.float32), np.empty(rows, np.float32)
    even = np.empty(width, np.float32)
    bits = even.view(np.int32)
    for row in range(rows):
        for column in range(width):
            even[column] = (values[row, column] - centre[column]) * gain[column]
        # The extremes are found among the floats' bits, since only a loop over integers is vectorised.
        positive, negative = np.int32(0), np.uint32(0x8000_0000)
        for column in range(width):
            positive, negative = max(positive, bits[column]), max(negative, np.uint32(bits[column]))
        high, low = np.int32(positive).view(np.float32), np.uint32(negative).view(np.float32)
        steps[row], floors[row] = (high - low + 1e-20) / 255, low
        inverse = np.float32(1) / steps[row]
        for column in range(width):
            codes[row, column] = np.int32((even[column] - low) * inverse + np.float32(0.5))
    return codes, steps, floors


@compiled(nogil=True, fastmath=True)
def restore(products: np.ndarray, steps: np.ndarray, floors: np.ndarray, sums: np.ndarray, bias: np.ndarray) -> None:
    for row in range(products.shape[0]):
        step, floor = steps[row], floors[row]
        for column in range(products.shape[1]):
            products[row, column] = products[row, column] * step + floor * sums[column] + bias[column]


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, seen: Tensor) -> None:
        """A few channels of an encoder are tens of times the rest. By the inputs `seen`, weights take half of that."""
        super().__init__()
        centre = seen.mean(0)
        reach = (seen - centre).abs().amax(0)
        spread = (reach.clamp(min=reach.median().item() + 1e-6) / linear.weight.abs().amax(0).clamp(min=1e-6)).sqrt()
        weight = linear.weight * spread
        self.steps = weight.abs().amax(1).clamp(min=1e-20) / WEIGHT_STEPS
        codes = (weight / self.steps[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(codes.to(torch.int8), [512, linear.in_features])
        self.zeros = torch.zeros(linear.out_features, dtype=torch.long)
        self.before = centre.numpy(), (1 / spread).numpy()
        self.after = (codes.sum(1) * self.steps).numpy(), linear(centre).numpy()

    def forward(self, states: Tensor) -> Tensor:
        codes, steps, floors = quantize(states.flatten(0, -2).contiguous().numpy(), *self.before)
        operands = torch.from_numpy(codes), 1.0, 0, self.packed, self.steps, self.zeros, None
        products = torch.ops.onednn.qlinear_pointwise(*operands, 1.0, 0, torch.float32, "none", [], "")
        restore(products.numpy(), steps, floors, *self.after)
        return products.unflatten(0, states.shape[:-1])


@torch.no_grad()
def to_int8(layers: Sequence[nn.Module], probe: Callable[[], Any]) -> None:
    """Replace the layers' linear parts. `probe` runs the model on some text, which shows the size of each channel."""
    parts = [
        (layer, name, part) for layer in layers for name, part in layer.named_children() if type(part) is nn.Linear
    ]
    seen: dict[nn.Module, Tensor] = {}
    hooks = [part.register_forward_pre_hook(lambda own, inputs: seen.update({own: inputs[0]})) for *_, part in parts]
    probe()
    for hook, (layer, name, part) in zip(hooks, parts, strict=True):
        hook.remove()
        setattr(layer, name, Int8Linear(part, seen[part].flatten(0, -2)))
