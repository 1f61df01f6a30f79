"""Runs every benchmark, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

failed = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
    if "\ndef main(" in path.read_text()
    and subprocess.run([sys.executable, "-m", f"benchmarks.{path.stem}"]).returncode
]
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
