from .startup.doctor import main

__all__ = ["main"]
