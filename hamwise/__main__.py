import sys

from hamwise.cli import main

sys.exit(main())
