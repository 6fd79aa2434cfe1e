from shared_settings import IS_READY

__all__ = ["IS_READY"]
