"""Where things are in a pod: what the operator and process 1 agree on."""

from pathlib import Path

from batchyard.gateway import api_discovery

RUNTIME = Path("/opt/batchyard")
PYTHON = RUNTIME / "bin/python3"

FOLDER = Path("/run/batchyard")
"""An emptyDir, laid out as a cluster's folder so that the Python API finds it."""
COMMANDS = FOLDER / api_discovery.COMMANDS
SOCKET = FOLDER / api_discovery.SOCKET
SPOOL = FOLDER / "spool"
PRIVATE = FOLDER / "private"
"""Jobs cannot enter it, whatever a template's fsGroup does to the modes of the Secrets beneath."""
KEYS = PRIVATE / "tls"
ADMIN_KEYS = PRIVATE / "admin"
DATABASE_URL = PRIVATE / "database/url"
HOST_KEY = PRIVATE / "ssh/key"
SSSD_FILES = PRIVATE / "sssd"

SETTINGS = Path("/etc/batchyard")
MANIFEST = SETTINGS / "cluster.yaml"
ACCOUNTS = SETTINGS / "accounts.json"
KNOWN_HOSTS = SETTINGS / "known_hosts"
GREETED = SETTINGS / "greeted"
"""Not empty once the operator has seen the pod's address."""
STORE = Path("/var/lib/batchyard")
HOMES = Path("/home")
SHARED_PROFILES = HOMES / ".profiles"

SSH_PORT = 22
DISPATCHER_PORT = 6817
NODE_PORT = 6818
METRICS_PORTS = {"dispatcher": 6820, "containers": 6821, "gateway": 6822, "rollup": 6823, "profiles": 6824}
"""By daemon, which is also the port's name."""
DAEMONS = {
    # With SQLite the rollup daemon needs the dispatcher's volume. With PostgreSQL, two do no harm.
    "dispatcher": ("dispatcher", "gateway", "rollup"),
    "node": ("containers", "gateway"),
    "login": ("gateway",),
    "profiles": ("profiles",),
}
"""By role. The first is the one that the pod's probes ask."""
