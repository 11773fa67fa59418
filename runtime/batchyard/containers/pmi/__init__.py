"""The process management interface through which the tasks of an MPI program find each other."""
