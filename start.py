"""Install npu-lab into .venv, beside this file, and open the course or run its tests.

    python start.py                open the first lesson in JupyterLab
    python start.py --lang zh      the same, in Chinese
    python start.py my-lessons     work on your own copy of the lessons, in that folder
    python start.py --test         run the unit tests and every notebook

Other arguments go to `npu-lab start`, which hands options such as --port=8900 to JupyterLab.
With --test they go to pytest. Only the first start, and one after an upgrade, needs a network.
"""

# Even Python 2.7 must be able to read this file, to be told that it is too old.
# So the work is done in scripts/bootstrap.py, which is written for today's Python.
import os
import platform
import runpy
import sys

TOO_OLD = """npu-lab needs Python 3.11 or later, and this is Python {} ({}).
Install a newer one, and start again with it:
  Windows  winget install Python.Python.3.12    then  py -3.12 start.py
  macOS    brew install python@3.12             then  python3.12 start.py
  Linux    your system's package of Python 3.11 or later, then, say, python3.11 start.py
  conda    conda create -n py312 python=3.12    then  conda activate py312, and python start.py
The installers at python.org work too."""

if __name__ == "__main__":
    if sys.version_info < (3, 11):
        sys.exit(TOO_OLD.format(platform.python_version(), sys.executable))
    if sys.argv[1:] in (["-h"], ["--help"]):
        print(__doc__)
    else:
        checkout = os.path.dirname(os.path.realpath(__file__))
        runpy.run_path(os.path.join(checkout, "scripts", "bootstrap.py"), run_name="__main__")
