"""Sizes past which input is refused. docs/operations.md lists them."""

MAX_SCRIPT_BYTES = 4 << 20
MAX_ENVIRONMENT_BYTES = 4 << 20
"""The environment and the arguments together."""
MAX_REQUEST_BYTES = 32 << 20
MAX_TEXT_LENGTH = 4096
"""A name, comment, path or reason."""
MAX_TAIL_BYTES = 8 << 10
"""How much of the end of its output a job may have kept."""
MAX_MANIFEST_BYTES = 1 << 20
MAX_MANIFEST_DEPTH = 32
MAX_HOSTS = 100_000
MAX_ARRAY_SIZE = 4_000_001
MAX_JOBS_PER_REQUEST = 10_000
MAX_DEPENDENCIES = 20_000
MAX_RESERVATIONS = 1000
MAX_HISTORY_ROWS = 1_000_000
"""Jobs, and as many steps, in one answer."""
MAX_TASKS = 1_000_000
MAX_TASKS_PER_NODE = 4096
MAX_NUMBER = 2**31 - 1
MAX_AMOUNT = 2**53
"""Of a generic resource on one node, which may be counted in bytes."""
