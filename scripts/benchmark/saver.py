"""An agent: `saver.py FILE COUNT [RATE]` changes one line and saves, COUNT times, at most RATE a second.

It prints the mean seconds of a save.
"""

import sys
import time
from pathlib import Path


def main() -> None:
    file, count = Path(sys.argv[1]), int(sys.argv[2])
    interval = 1 / float(sys.argv[3]) if len(sys.argv) > 3 else 0
    lines = file.read_bytes().splitlines(keepends=True)
    began, saving = time.perf_counter(), 0.0
    for n in range(count):
        if (early := began + n * interval - time.perf_counter()) > 0:
            time.sleep(early)
        lines[n * 13 % len(lines)] = b"static const long saved_at = %d;\n" % time.time_ns()
        text, start = b"".join(lines), time.perf_counter()
        file.write_bytes(text)
        saving += time.perf_counter() - start
    print(saving / count)


main()
