import sys

from batchyard.cli.main import main

sys.exit(main())
