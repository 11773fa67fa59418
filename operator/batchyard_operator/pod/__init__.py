"""Process 1 of a cluster's pods. It must stay light, so it imports nothing of the operator."""
