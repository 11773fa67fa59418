"""`batchyard why`."""

from batchyard.cli.folder import ClusterFolder
from batchyard.gateway import api_discovery, typed
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobRef
from batchyard.model.printable import printable
from batchyard.transport.requests import Explain


def show(folder: str | None, jobs: list[str]) -> None:
    try:
        refs = [JobRef.parse(job) for job in jobs]
    except ValueError as error:
        raise RequestError(ErrorCode.INVALID_JOB, str(error)) from None
    socket = ClusterFolder(folder or api_discovery.find_folder()).socket
    for ref in refs:
        print(printable(typed.call(socket, Explain(ref)).sentence))
