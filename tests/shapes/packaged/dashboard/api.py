import importlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
router = importlib.import_module("packaged.routes").router
