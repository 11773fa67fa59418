"""`python -I -m batchyard.containers.door SPOOL`: what sshd runs through pam_exec.

As an account module it asks the container service whether the user has a job here. As a session module it
has sshd's process for this connection moved into that job. Anything but a yes refuses the login.
"""

import os
import pwd
import socket
import sys

SOCKET = "logins.sock"
YES = b"yes\n"
_PATIENCE_SECONDS = 20


def ask(spool: str, uid: int, pid: int = 0) -> str:
    """Why the user may not log in, or nothing. With `pid`, that process joins their job."""
    try:
        with socket.socket(socket.AF_UNIX) as service:
            service.settimeout(_PATIENCE_SECONDS)
            folder = os.open(spool, os.O_PATH)
            try:
                service.connect(f"/proc/self/fd/{folder}/{SOCKET}")
            finally:
                os.close(folder)
            service.sendall(b"%d %d\n" % (uid, pid))
            answer = service.makefile("rb").readline()
    except OSError:
        answer = b""
    if answer == YES:
        return ""
    return answer.decode(errors="replace").strip() or "this node's container service does not answer"


def main() -> int:
    try:
        uid = pwd.getpwnam(os.environ["PAM_USER"]).pw_uid
    except KeyError:
        problem = "this node does not know the user"
    else:
        problem = ask(sys.argv[1], uid, os.getppid() if os.environ["PAM_TYPE"] == "open_session" else 0)
    if problem:
        print(f"Access denied: {problem}.")
    return bool(problem)


if __name__ == "__main__":
    sys.exit(main())
