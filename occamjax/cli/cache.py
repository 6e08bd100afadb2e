"""JAX's persistent compilation cache. Compiling is most of a small run, and each run is a new process."""

import os
import warnings
from pathlib import Path


def keep_compiled_programs() -> None:
    """Call it before importing JAX, which reads these variables then. The user's own settings win."""
    # An entry that cannot be read or written costs a compilation and nothing else.
    warnings.filterwarnings("ignore", message="Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "occamjax")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that will be run
        except (OSError, RuntimeError):
            return
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", "-1")
