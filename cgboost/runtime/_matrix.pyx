"""The kernels' view of a table of numbers: dense in any memory order, or compressed sparse rows."""

import numpy as np


cdef class Matrix:
    def __init__(self, values):
        """Wrap a float32 or float64 array, or a float64 CSR matrix with sorted entries, no zero."""
        self.n_rows, self.n_columns = values.shape
        self.n_entries = values.size
        self.is_sparse = not isinstance(values, np.ndarray)
        if self.is_sparse:
            self.row_starts = values.indptr.astype(np.int64, copy=False)
            self.entry_columns = values.indices.astype(np.int32, copy=False)
            self.entry_values = values.data
        elif values.itemsize == 4:
            self.is_single = True
            self.singles = values
        else:
            self.doubles = values
