"""python filter.py FILE prints "ham" or "spam". It needs numpy alone, and reads no settings."""

import gc
import os
import sys


def main(arguments: list[str]) -> int:
    from classifier import loading
    from classifier.errors import HamwiseError
    from classifier.scoring.scorer import Scorer

    if len(arguments) != 1:
        print("usage: python filter.py FILE", file=sys.stderr)
        return os.EX_USAGE
    try:
        with open(arguments[0], "rb") as file:
            print(Scorer(loading.load()).verdicts([file.read()])[0].label, flush=True)
    except (OSError, HamwiseError) as error:
        print(f"filter.py: {error}", file=sys.stderr, flush=True)
        return getattr(error, "exit_code", os.EX_NOINPUT)
    return 0


if __name__ == "__main__":
    # One message per process: BLAS threads, garbage collection and tidying up are all wasted.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()
    os._exit(main(sys.argv[1:]))
