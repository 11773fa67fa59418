"""The merger's child: an Errand on standard input, and a Result for each job on standard output.

It loads what it needs, and becomes the user before it opens anything of theirs.
"""

import os
import sys

import msgspec

from batchyard.hdf5.folder import ProfileError, merged_name, node_files, taking_turns
from batchyard.profiles.errand import Errand, Result
from batchyard.profiles.merge import Order, merge

_NICENESS = 10


def main() -> None:
    errand = msgspec.json.decode(sys.stdin.buffer.read(), type=Errand)
    os.nice(_NICENESS)
    os.umask(0o077)
    if (owner := errand.owner).uid != os.geteuid():
        os.setgroups(owner.groups)
        os.setresgid(owner.gid, owner.gid, owner.gid)
        os.setresuid(owner.uid, owner.uid, owner.uid)
    results = {}
    with taking_turns(errand.folder):
        files = node_files(errand.folder)
        for job, facts in errand.jobs.items():
            output = os.path.join(errand.folder, merged_name(job))
            order = Order(job, errand.folder, output, ended=bool(facts), facts=facts)
            try:
                outcome = merge(order, files=files.get(job, []))
                results[job] = Result(outcome.merged, outcome.problems)
            except ProfileError as error:
                results[job] = Result(problems=[str(error)])
    sys.stdout.buffer.write(msgspec.json.encode(results))


if __name__ == "__main__":
    main()
