"""Why a request is refused. Codes are for programs; the detail is a sentence for people."""

from enum import StrEnum, auto


class ErrorCode(StrEnum):
    INVALID_REQUEST = auto()
    TOO_LARGE = auto()
    ACCESS_DENIED = auto()
    UNREACHABLE = auto()
    STORE_FAILED = auto()
    DIRECTORY_SILENT = auto()
    QUEUE_FULL = auto()
    INVALID_MANIFEST = auto()
    INVALID_PARTITION = auto()
    NO_DEFAULT_PARTITION = auto()
    INVALID_NODE = auto()
    INVALID_NODE_STATE = auto()
    INVALID_NODE_COUNT = auto()
    INVALID_ACCOUNTING = auto()
    INVALID_QOS = auto()
    INVALID_ACCOUNT = auto()
    PARTITION_ASSOCIATION = auto()
    LIMIT_VIOLATED = auto()
    SUBMIT_LIMIT = auto()
    GROUP_NOT_ALLOWED = auto()
    INVALID_GRES = auto()
    INVALID_FEATURE = auto()
    INVALID_ARRAY = auto()
    INVALID_DEPENDENCY = auto()
    INVALID_TIME_LIMIT = auto()
    INVALID_TIME_MIN = auto()
    INVALID_LICENSE = auto()
    MEMORY_UNAVAILABLE = auto()
    CPUS_UNAVAILABLE = auto()
    CONFIGURATION_UNAVAILABLE = auto()
    INVALID_JOB = auto()
    INVALID_STEP = auto()
    JOB_FINISHED = auto()
    JOB_PENDING = auto()
    JOB_NOT_PENDING = auto()
    NOT_REQUEUEABLE = auto()
    JOB_NOT_RUNNING = auto()
    JOB_NOT_SUSPENDED = auto()
    PARTITION_UNAVAILABLE = auto()
    INVALID_RESERVATION = auto()
    RESERVATION_ACCESS = auto()
    RESERVATION_BUSY = auto()
    RESERVATION_EMPTY = auto()
    RESERVATION_EXISTS = auto()
    RESERVATION_OVERLAP = auto()
    INVALID_TIME = auto()
    NODES_BUSY = auto()
    SWITCH_BUSY = auto()
    POLICY_REJECTED = auto()
    POLICY_FAILED = auto()


class RequestError(Exception):
    """A request was refused, or could not be delivered."""

    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
