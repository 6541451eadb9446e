import sys

from .._common import run

sys.modules[__name__] = run
