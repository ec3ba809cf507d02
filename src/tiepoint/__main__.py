"""``python -m tiepoint`` is the ``tiepoint`` command."""

import sys

from tiepoint.cli import main

if __name__ == "__main__":
    sys.exit(main())
