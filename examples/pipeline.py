"""Submits five jobs in one call, and a sixth that adds up their results."""

from pathlib import Path

from batchyard import Client, JobRequest

client = Client()
squares = client.submit_many(
    JobRequest(f"echo $(({n} * {n}))", name="square", output=f"square-{n}.out") for n in range(1, 6)
)
total = client.submit("echo $(($(cat square-*.out | paste -sd+)))", output="total.out", after_ok=squares)

(job,) = client.wait(total, timeout=60)
print(job.state, Path("total.out").read_text().strip())
