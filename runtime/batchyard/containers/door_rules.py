"""What puts `door` in sshd's PAM stack and a job's variables in a login shell, on hosts and in pods."""

import re
import shlex
from pathlib import Path

PROFILE = Path("/etc/profile.d/zz-batchyard-job.sh")
"""Named to come last, after scripts that set the same variables for everybody."""
VARIABLES = "logins"
"""A folder of the spool, with a shell script named by each visitor's uid."""
# Success grants nothing by itself: the rest of the stack still has its say.
_VETO = "[success=ignore default=die]"


def _word(text: str) -> str:
    if not re.fullmatch(r"[^][#:\\\x00-\x1f]+", text):
        raise ValueError(f"{text!r} cannot be written in a PAM file")
    return f"[{text}]" if " " in text else text


def rules(stack: str, python: str, spool: str, groups: list[str]) -> list[str]:
    """For the `account` or the `session` stack. Root and the groups pass without running anything of ours."""
    tests = ["uid eq 0", *(f"user ingroup {_word(group)}" for group in groups)]
    when = "stdout" if stack == "account" else "type=open_session"
    door = f"{_word(python)} -I -m batchyard.containers.door {_word(spool)}"
    return [
        *(
            f"{stack} [success={len(tests) - index} default=ignore] pam_succeed_if.so quiet {test}"
            for index, test in enumerate(tests)
        ),
        f"{stack} {_VETO} pam_exec.so quiet {when} {door}",
    ]


def profile_script(spool: str) -> str:
    variables = f'{shlex.quote(f"{spool}/{VARIABLES}/")}"$(id -u)"'
    return (
        "# Written by Batchyard: the variables of the job that this ssh login has joined.\n"
        f'if [ -n "${{SSH_CONNECTION-}}" ] && [ -z "${{SLURM_JOB_ID-}}" ] && [ -r {variables} ]; then\n'
        f"    . {variables}\n"
        "fi\n"
    )
