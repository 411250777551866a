"""The encoders that MS-AINN can train, by name. Their layers are in `architectures`."""

from collections.abc import Callable
from typing import NamedTuple

MLP_WIDTHS = (512, 256)
CNN1D_KERNEL_COUNTS = (64, 128)
CNN2D_KERNEL_COUNTS = (32, 64)


class EncoderSpec(NamedTuple):
    """An encoder's description, and its approximate cost per view and per matrix cell."""

    description: str
    estimate_weight_count: Callable[[int], int]
    flops_per_cell: float
    bytes_per_cell: float = 0  # for each subject in a batch
    is_deep: bool = False  # decides `learning_rate="auto"` and `centre="auto"`


ENCODER_SPECS = {
    "cnn1d": EncoderSpec("a 1-D convolutional network", lambda regions: 8192 * regions, 300),
    "mlp": EncoderSpec("a multilayer perceptron", lambda regions: 0, 0),
    "cnn2d": EncoderSpec("a 2-D convolutional network", lambda n: 6144 * (n // 10 + 1) ** 2, 1000),
    "bnt": EncoderSpec(
        "a brain network transformer (Kan et al. 2022)", lambda n: 92 * n**2, 3e4, 250, is_deep=True
    ),
    "brainnetcnn": EncoderSpec(
        "BrainNetCNN (Kawahara et al. 2017)", lambda n: 2400 * n, 2.5e4, 1200, is_deep=True
    ),
    "transformer": EncoderSpec(
        "a transformer over each matrix's rows (Wang et al. 2021)",
        lambda n: 6200 * n,
        6e3,
        60,
        is_deep=True,
    ),
}
