"""The method, with no I/O.

Axes, everywhere in Skerry:

    n  rows             T  targets           N  cells: T · n, target by target
    M  members          K  Gaussians a member and target
    C  components of the averaged mixture, M · K
    F  features         P  parameters of one member

Tensors keep rows or cells as their last axis, because torch is several times slower on a short one.
NumPy arrays that users give or get are (n, T). Tensors are in standardised units, arrays in the targets' own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
