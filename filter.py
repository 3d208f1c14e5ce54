"""python filter.py FILE prints "ham" or "spam". It needs numpy alone, and reads no settings.

An automarker's `python` may be as old as 2.7, so this file keeps to syntax that it can read.
"""

import gc
import os
import sys

OLDEST = 3, 11


def main(arguments):
    # type: (list[str]) -> int
    from classifier import loading
    from classifier.corpus.packing import mail_in
    from classifier.errors import HamwiseError
    from classifier.scoring.scorer import Scorer

    if len(arguments) != 1:
        return say("usage: python filter.py FILE", os.EX_USAGE)
    try:
        with open(arguments[0], "rb") as file:
            raw = mail_in(file.read(), arguments[0])
        return say(Scorer(loading.load()).verdicts([raw])[0].label)
    except (OSError, HamwiseError) as error:
        code = getattr(error, "exit_code", os.EX_NOINPUT)
        return say("filter.py: " + str(error), code)


def hand_over():
    # type: () -> int
    """Runs this file again under the first Python that suits it. Returns only if there is none."""
    import glob
    import subprocess

    here = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.join(here, ".venv", "bin")] + os.getenv("PATH", "").split(os.pathsep)  # noqa: RUF005
    probe = "import sys; sys.version_info >= " + str(OLDEST) + " or sys.exit(1); import numpy"
    with open(os.devnull, "r+b") as null:
        for folder in filter(os.path.isabs, folders):
            for name in "python3", "python3.[1-9][0-9]":
                for python in sorted(glob.glob(os.path.join(folder, name))):
                    run = [python, "-c", probe]
                    if os.access(python, os.X_OK) and not subprocess.call(
                        run, stdin=null, stdout=null, stderr=null, cwd=here
                    ):
                        os.execv(python, [python] + sys.argv)  # noqa: RUF005
    need = "filter.py needs Python 3.11 or later with numpy; put such a python3 on the PATH"
    return say(need, os.EX_UNAVAILABLE)


def say(line, code=0):
    # type: (str, int) -> int
    stream = sys.stderr if code else sys.stdout
    stream.write(line + "\n")
    stream.flush()
    return code


if __name__ == "__main__":
    # One message per process: BLAS threads, garbage collection and tidying up are all wasted.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()
    if sys.version_info < OLDEST:
        sys.exit(hand_over())
    try:
        import numpy  # noqa: F401
    except ModuleNotFoundError:
        sys.exit(hand_over())
    os._exit(main(sys.argv[1:]))
