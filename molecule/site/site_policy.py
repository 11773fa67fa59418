from batchyard.plugins.submit import Job


def check(job: Job) -> None:
    if job.name == "forbidden":
        job.reject("not here, {{ whoever }} you are")
