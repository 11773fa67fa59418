"""What the Ansible roles do on a host, so that each needs one task and not a dozen."""

from batchyard.cli.folder import ClusterFolder
from batchyard.gateway.api_discovery import SYSTEM_FOLDER

FOLDER = ClusterFolder(SYSTEM_FOLDER)
