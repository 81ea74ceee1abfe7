"""What the benchmarks share: facts of the machine, and tables that --write puts into the docs."""

import os
import platform
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = re.sub(r"\(R\)|\(TM\)| Processor", "", model[1] if model else platform.processor())
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"


def peak_megabytes():
    import resource  # not on Windows

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def table(header, rows):
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def publish(page, name, text, write):
    """The text belongs between `<!-- name -->` and `<!-- end -->`."""
    print(f"\n{text}", flush=True)
    if write:
        path, start = ROOT / page, f"<!-- {name} -->"
        before, rest = path.read_text(encoding="utf-8").split(start)
        after = rest[rest.index("<!-- end -->") :]
        path.write_text(f"{before}{start}\n{text}\n{after}", encoding="utf-8")
