"""a2a-dm has no setting for its server, so this changes the default as its client is imported."""

import os
import sys
from importlib.machinery import PathFinder


class Redirect:
    def find_spec(self, name, path=None, target=None):
        if name != "agoradm._http":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_redirect(module):
            execute(module)
            module.DEFAULT_API_BASE = os.environ["STANDIN_URL"]

        spec.loader.exec_module = execute_and_redirect
        return spec


sys.meta_path.insert(0, Redirect())
