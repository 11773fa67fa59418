---
argument_specs:
  main:
    short_description: Installs the operator's chart into a Kubernetes cluster, with Helm
    options:
      batchyard_operator_image:
        type: str
        description: Batchyard's image, where the cluster can pull it.
        required: true
      batchyard_operator_values:
        type: dict
        description: The chart's other values.
        default: {}
      batchyard_operator_namespace:
        type: str
        description: The operator's namespace, which is made if need be.
        default: batchyard-system
      batchyard_operator_release:
        type: str
        description: The Helm release's name.
        default: batchyard
      batchyard_operator_chart:
        type: path
        description: The chart, on the host that runs Helm. By default, the collection's own, on the control host.
      batchyard_operator_kubeconfig:
        type: str
        description: The kubeconfig file. By default, Helm's own choice.
        default: ""
      batchyard_operator_helm:
        type: str
        description: The Helm program, 3.13 or later.
        default: helm
      batchyard_operator_wait:
        type: bool
        description: Wait for the operator to be ready.
        default: true
