"""The options of the commands that run in the user's own process."""

from batchyard.slurm.options import Option, OptionTable, standard_options

SH5UTIL = OptionTable(
    "sh5util",
    "sh5util [-E | -I | -L] [OPTION...] -j JOB[.STEP][,JOB.STEP...]",
    [
        Option(
            "jobs", "j", "JOB[.STEP],...", "The job, or some of its steps. With no mode, they are merged."
        ),
        Option("extract", "E", help="Write a series as a table."),
        Option("item-extract", "I", help="Write one item of a series, with all tasks side by side."),
        Option("list", "L", help="Print the items of a series."),
        Option("input", "i", "FILE", "What to read: by default `job_JOB.h5`, or else the job's own files."),
        Option(
            "output", "o", "FILE", "By default `job_JOB.h5` or `extract_JOB.csv`. `.parquet` gives Parquet."
        ),
        Option("format", "", "csv|parquet", "The format of an extract, whatever the output is called."),
        Option("level", "l", "LEVEL", "`Node:Totals`, the default, or `Node:TimeSeries`."),
        Option(
            "series",
            "s",
            "NAME",
            "`Tasks` (the default), `Task_N`, `Energy`, `Network`, `Filesystem`, `GPUs`.",
        ),
        Option("data", "d", "ITEM", "The item, such as `RSS`. Alone, it means `-I`."),
        Option("node", "N", "NAME", "Extract only this node's samples."),
        Option("profiledir", "p", "DIR", "The folder that holds users' folders; by default the cluster's."),
        Option("savefiles", "S", help="Keep the node-step files after merging them."),
        Option("user", "u", "NAME", "Whose folder to use; by default your own."),
        Option("verbose", "v", help="Name each file that is merged."),
        *standard_options(help_short="h"),
    ],
)
SEFF = OptionTable("seff", "seff JOB", standard_options(help_short="h"))
