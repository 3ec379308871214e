"""The kernels' view of a table of numbers: dense in any memory order, or compressed sparse rows."""

import numpy as np


cdef class Matrix:
    def __init__(self, values):
        """Wrap a float32 or float64 array, or float64 compressed rows with sorted entries.

        An absent entry stands for its column's value in `values.fills`, or for 0 if there is no
        such attribute. No stored entry may equal that value.
        """
        self.n_rows, self.n_columns = values.shape
        self.n_entries = self.n_stored = values.size
        self.is_sparse = not isinstance(values, np.ndarray)
        if self.is_sparse:
            self.row_starts = values.indptr.astype(np.int64, copy=False)
            self.entry_columns = values.indices.astype(np.int32, copy=False)
            self.entry_values = values.data
            self.n_stored = len(values.data)
            self.fills = values.fills if hasattr(values, "fills") else np.zeros(self.n_columns)
        elif values.itemsize == 4:
            self.is_single = True
            self.singles = values
        else:
            self.doubles = values
