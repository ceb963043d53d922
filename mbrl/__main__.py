import sys

from mbrl.cli import main

sys.exit(main())
