---
argument_specs:
  main:
    short_description: Checks the manifest, and fills in the hardware that it leaves out
    options:
      batchyard_manifest_file:
        type: path
        description: The BatchCluster manifest, on the control host. By default, cluster.yaml beside the inventory.
      batchyard_manifest_reserved_percent:
        type: float
        description: The share of a node's measured memory that jobs are not offered.
        default: 5
      batchyard_manifest_submit_policy:
        type: str
        description: A Python file on the control host, which becomes the manifest's submitPolicy.source.
        default: ""
  publish:
    short_description: Applies the manifest to the running dispatchers
