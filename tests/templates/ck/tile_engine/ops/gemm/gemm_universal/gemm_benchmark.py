"""Like CK's script, this exits with 0 even if it finds no kernel."""

import sys
from pathlib import Path

operator = Path(sys.argv[0]).parent.name
kernels = list(Path(sys.argv[1], "bin").glob(f"benchmark_{operator}_*"))
print(f"  - Successful runs: {len(kernels)}" if kernels else "No kernels found!")
Path(sys.argv[sys.argv.index("--json") + 1]).write_text("{}")
