import os
import sys

from pipeline.cli import main

# `python -m` puts the working directory first, where its files would hide those beside a python task.
if sys.path[0] == os.getcwd() != os.path.dirname(os.path.dirname(__file__)):
    del sys.path[0]
main()
