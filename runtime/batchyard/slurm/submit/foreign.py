"""The common #PBS and #BSUB directives, which Slurm's sbatch reads too. The others raise ValueError."""

from getopt import GetoptError, getopt

_PBS = {
    "-A": "account", "-e": "error", "-J": "array", "-M": "mail-user", "-N": "job-name", "-o": "output",
    "-p": "nice", "-q": "partition", "-t": "array",
}  # fmt: skip
_PBS_RESOURCES = {
    "walltime": "time",
    "mem": "mem",
    "nodes": "nodes",
    "ppn": "ntasks-per-node",
    "ncpus": "mincpus",
}
_PBS_MAIL = {"a": "FAIL", "b": "BEGIN", "e": "END", "n": "NONE"}
_BSUB = {
    "-c": "chdir", "-e": "error", "-J": "job-name", "-m": "nodelist", "-M": "mem-per-cpu", "-n": "ntasks",
    "-o": "output", "-q": "partition", "-x": "exclusive",
}  # fmt: skip


def _options(kind: str, words: list[str], letters: str) -> list[tuple[str, str]]:
    try:
        found, strays = getopt(words, letters)
    except GetoptError as error:
        raise ValueError(f"#{kind} -{error.opt} is not supported") from None
    if strays:
        raise ValueError(f"#{kind} {strays[0]} is not an option")
    return found


def from_pbs(words: list[str]) -> list[tuple[str, str]]:
    found = []
    for letter, value in _options("PBS", words, "A:e:hJ:j:l:M:m:N:o:p:q:t:Vv:") if words else ():
        if letter in _PBS:
            found.append((_PBS[letter], value))
        elif letter == "-l":
            found += _pbs_resources(value)
        elif letter == "-m":
            found.append(("mail-type", ",".join(_PBS_MAIL.get(event, "") for event in value)))
        elif letter == "-h":
            found.append(("hold", ""))
        elif letter == "-v":
            found.append(("export", f"ALL,{value}"))
        # -j joins the streams and -V exports everything, as sbatch does anyway.
    return found


def _pbs_resources(text: str) -> list[tuple[str, str]]:
    found = []
    for item in text.replace(":ppn=", ",ppn=").split(","):
        name, _, amount = item.partition("=")
        if name not in _PBS_RESOURCES:
            raise ValueError(f"#PBS -l {name} is not supported")
        found.append((_PBS_RESOURCES[name], amount))
    return found


def from_bsub(words: list[str]) -> list[tuple[str, str]]:
    found = []
    for letter, value in _options("BSUB", words, "c:e:J:m:M:n:o:q:W:x") if words else ():
        found.append(("time", f"{value}:00") if letter == "-W" else (_BSUB[letter], value))
    return found
