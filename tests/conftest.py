"""Settings that save time."""

import gc
import os
import sys

# Test files run in parallel processes, whose threads would only wait for each other.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# A dozen interpreters are started. Without cached bytecode, each would spend seconds compiling pandas and SciPy.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# At the default of 700, the collector takes 7% of the time, in walking over the imported libraries.
gc.set_threshold(50_000)
