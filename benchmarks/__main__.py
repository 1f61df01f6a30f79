"""Runs every benchmark, each in a process of its own."""

import subprocess
import sys
import time
from pathlib import Path

failed = []
for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
    if "\ndef main(" in path.read_text():
        print(f"\n== {path.stem}", flush=True)
        began_s = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{path.stem}"]).returncode:
            failed.append(path.stem)
        print(f"{path.stem} took {time.monotonic() - began_s:.0f} s", flush=True)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
