"""Time every interface beside its peer, and print the tables of docs/speed.md."""

import subprocess
import sys

from benchmarks import harness

corpus = harness.parser(__doc__).parse_args().corpus
for name in "bulk", "learn", "pipe", "doors", "history", "study_speed":
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", corpus], check=True)
