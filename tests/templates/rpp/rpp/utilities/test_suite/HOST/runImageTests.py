import runpy
from pathlib import Path

runpy.run_path(Path(__file__).parents[1] / "common.py")["main"]("HOST")
