"""Regenerate reports/: every benchmark in turn, or those that are named."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

ALL = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if "\ndef main(" in path.read_text(encoding="utf-8")
)

failed = [
    name
    for name in sys.argv[1:] or ALL
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode
]
sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
