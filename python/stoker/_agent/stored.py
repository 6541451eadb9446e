from .._common.cache_files import read, write

__all__ = ["read", "write"]
