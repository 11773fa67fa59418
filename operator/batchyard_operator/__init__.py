"""The Kubernetes operator, and what runs in the pods that it makes."""
