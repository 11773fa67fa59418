"""Jobs, steps, nodes, resources and manifests. Nothing here does I/O."""
