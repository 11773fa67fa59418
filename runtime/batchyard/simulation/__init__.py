"""`batchyard simulate`: a trace of jobs, replayed through the dispatcher's core on virtual time."""
