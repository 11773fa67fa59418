"""Profile files: their names, their two HDF5 layouts, and the journal that a running step appends to.

`folder`, `series` and `journal` load neither h5py nor NumPy, so shepherds and idle daemons may import them.
"""

import os

# A file may name any filter, and HDF5 would search for a library to load for it.
os.environ["HDF5_PLUGIN_PRELOAD"] = "::"
# NumPy would start a thread for each CPU, for linear algebra that nothing here does.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
