"""What the installed commands run: `python -m batchyard.cli.profiling COMMAND BIN SOCKET ARGUMENT...`."""

import sys
from pathlib import Path

from batchyard.cli.profiling.cluster import ClusterView
from batchyard.cli.profiling.commands import run

sys.exit(run(sys.argv[1], sys.argv[4:], ClusterView(sys.argv[2], Path(sys.argv[3]))))
