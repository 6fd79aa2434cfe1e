# hermesctl starts this file, so that the plugin finds its dependencies and can be proven.
# The plugin's own code is in .hermesctl/original/@PATH@. Read it and edit it there.
def _hermesctl_start(namespace: "dict[str, object]", depth: int, path: str) -> None:
    import importlib.util
    from pathlib import Path

    file = Path(str(namespace["__file__"])).absolute()
    folder = file.parents[path.count("/")]
    homes = folder.parents[depth - 1 : depth]
    hook = homes[0] / "hooks" / "hermesctl" / "handler.py" if homes else None
    if hook and hook.is_file() and importlib.util.find_spec("hermes_cli"):
        spec = importlib.util.spec_from_file_location("_hermesctl", hook)
        assert spec and spec.loader
        loader = importlib.util.module_from_spec(spec)
        exec(compile(hook.read_bytes(), hook, "exec"), vars(loader))
        loader._runtime().run_file(namespace, folder.relative_to(homes[0]), path)
    else:
        # The folder has been copied to where hermesctl is not at work, or a script runs on another Python.
        original = folder / ".hermesctl" / "original" / path
        exec(compile(original.read_bytes(), original, "exec"), namespace)
