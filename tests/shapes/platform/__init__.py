import logging


def check():
    logging.getLogger(__name__).warning("the platform says hello")
    return False


def register(ctx):
    ctx.register_platform(name="shaped", label="Shaped", check_fn=check, adapter_factory=lambda config: None)
