"""Checks random chains of patterns against the reference."""

import sys

from cases.random_graphs.generate import generate
from cases.random_graphs.runner import main

if __name__ == "__main__":
    sys.exit(main(generate, __doc__))
