"""The types of NumPy arrays, and the legend of axes for all of Skerry.

    n  rows             T  targets           N  slots: one for each target and row, target by target
    M  members          K  Gaussians a member and target
    C  components of the averaged mixture, M · K
    F  features         P  parameters of one member
    S  segments

Tensors keep rows or slots as their last axis, because torch is several times slower on a short one.
NumPy arrays that users give or get are (n, T). Tensors are in standardised units, arrays in the targets' own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
