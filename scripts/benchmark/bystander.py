"""An agent with work of its own: `bystander.py FILE` saves every 10 ms until its input ends.

It prints an empty line once it has begun, and at the end the seconds of its longest save.
"""

import select
import sys
import time
from pathlib import Path


def main() -> None:
    file = Path(sys.argv[1])
    rest = file.read_bytes()

    def save() -> float:
        start = time.perf_counter()
        file.write_bytes(b"// %f\n%b" % (start, rest))
        return time.perf_counter() - start

    longest = save()
    print(flush=True)
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        longest = max(longest, save())
    print(longest)


main()
