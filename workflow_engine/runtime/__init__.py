"""What a worker does with a job: drive a run, or make one attempt at a call."""
