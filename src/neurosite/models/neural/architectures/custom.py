"""An adapter from a user's module to `NeuralNetwork`."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from neurosite.models.neural.architectures.encoders import (
    EncoderNetwork,
    build_view_cell_indices,
    gather_cells,
)
from neurosite.models.row_span import InputSize
from neurosite.support.errors import NeurositeError

DRY_RUN_ROW_COUNT = 5


class FlattenRows(nn.Module):
    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.reshape(len(outputs), -1)


class UserNetwork(EncoderNetwork):
    """A copy of `module`, whose `input_format` is edges, matrices or images; None tries each.

    With `allow_direct_output`, no layer is added to a module that returns `output_count` values, or
    one logit for two classes.
    """

    def __init__(
        self,
        module: nn.Module,
        input_format: str | None,
        size: InputSize,
        region_counts: Sequence[int],
        output_count: int,
        *,
        allow_direct_output: bool = False,
    ) -> None:
        cells_by_format: dict[str, np.ndarray | None] = {"edges": None}
        if len(region_counts) == 1:
            (cells,) = build_view_cell_indices(region_counts)
            cells_by_format |= {"matrices": cells, "images": cells[None]}
        name, accepted, errors = type(module).__name__, {}, []
        if input_format and input_format not in cells_by_format:
            raise NeurositeError(
                f"{name} can take only {' or '.join(cells_by_format)} of these views."
            )
        for candidate in [input_format] if input_format else cells_by_format:
            try:
                accepted[candidate] = _dry_run_module(
                    module, size.width, cells_by_format[candidate]
                )
            except Exception as error:  # the user's code may raise anything
                errors.append(f"{candidate} ({error})")
        if not accepted:
            raise NeurositeError(f"{name} fails on a batch of {', and of '.join(errors)}.")
        if "edges" in accepted and len(accepted) > 1:
            raise NeurositeError(
                f"{name} accepts both edges and matrices. Choose one, as in "
                "`settings={'module_input': 'edges'}`."
            )
        candidate, (body, width) = next(iter(accepted.items()))
        super().__init__(body, width, output_count, cells_by_format[candidate])
        if allow_direct_output and (width == output_count or (width, output_count) == (1, 2)):
            self.output = nn.Identity()


def _dry_run_module(
    module: nn.Module, edge_count: int, cells: np.ndarray | None
) -> tuple[nn.Module, int]:
    """Run a copy of `module` on zeros, and return the copy and the width of its output."""
    with torch.device("cpu"), torch.no_grad():
        body = nn.Sequential(copy.deepcopy(module).cpu(), FlattenRows()).eval()
        batch = torch.zeros(DRY_RUN_ROW_COUNT, edge_count)
        row_count, width = body(batch if cells is None else gather_cells(batch, cells)).shape
    if row_count != DRY_RUN_ROW_COUNT:
        raise ValueError(f"it returns {row_count} rows for {DRY_RUN_ROW_COUNT} participants")
    return body, width
