from own_core import register

__all__ = ["register"]
