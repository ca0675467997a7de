"""gpuwatch in notebooks and pytest. The work is done by its C++ library and program."""

from ._library import Error
from ._notebook import load_ipython_extension, report

__all__ = ["Error", "load_ipython_extension", "report"]
