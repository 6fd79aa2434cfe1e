def check():
    try:
        import lib_y
    except ImportError:
        return False
    return bool(lib_y)


def register(ctx):
    ctx.register_platform(
        name="needy", label="Needy", check_fn=check, adapter_factory=lambda config: None, required_env=["NEEDY_TOKEN"]
    )
