# Generated from the model by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: batchclusters.batchyard.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: batchyard.dev
  scope: Namespaced
  names:
    kind: BatchCluster
    plural: batchclusters
    singular: batchcluster
    shortNames:
    - bc
    categories:
    - batchyard
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Nodes
      type: integer
      jsonPath: .status.nodes.ready
    - name: Busy
      type: integer
      jsonPath: .status.nodes.busy
    - name: Running
      type: integer
      jsonPath: .status.jobs.running
    - name: Pending
      type: integer
      jsonPath: .status.jobs.pending
    - name: Progress
      type: string
      jsonPath: .status.conditions[?(@.type=="Progressing")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: 'A Slurm-compatible batch cluster: a dispatcher, node sets and
          login pods.'
        required:
        - spec
        properties:
          metadata:
            type: object
          spec:
            description: What is wanted.
            type: object
            properties:
              nodeSets:
                type: array
                items:
                  description: Nodes with the same hardware. Give either `replicas`
                    or `hosts`.
                  type: object
                  properties:
                    name:
                      description: The set's name, and the prefix of generated names.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$
                      maxLength: 63
                    cpus:
                      description: CPUs on each node.
                      type: integer
                      minimum: 1
                      maximum: 65536
                    memory:
                      description: Memory on each node, such as `64Gi`.
                      type: string
                    replicas:
                      description: 'The number of nodes: NAME1, NAME2 and so on.'
                      type: integer
                      minimum: 0
                      maximum: 100000
                    hosts:
                      description: Node names or host lists, such as `gpu[01-04]`.
                      x-kubernetes-preserve-unknown-fields: true
                    gpus:
                      description: GPUs on each node.
                      type: integer
                      minimum: 0
                      maximum: 1024
                      default: 0
                    gpuDevices:
                      description: Each GPU's device file, for device rules. By default
                        `/dev/nvidia0` and onwards.
                      type: array
                      items:
                        type: string
                      default: []
                    minReplicas:
                      description: 'Turns power saving on: only this many nodes are
                        always awake.'
                      type: integer
                      minimum: 0
                    maxUnavailable:
                      description: 'On Kubernetes: how many nodes an update may take
                        out of use at once.'
                      type: integer
                      minimum: 1
                      default: 1
                    template:
                      description: 'On Kubernetes: a pod template for its nodes''
                        image, volumes and so on.'
                      type: object
                      default: {}
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - cpus
                  - memory
                  x-kubernetes-validations:
                  - rule: '!has(self.replicas) || !has(self.minReplicas) || self.minReplicas
                      <= self.replicas'
                    message: minReplicas exceeds replicas
                description: Nodes with the same hardware. Give either `replicas`
                  or `hosts`.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                maxItems: 64
              partitions:
                type: array
                items:
                  description: A queue over some node sets. Partitions may overlap.
                  type: object
                  properties:
                    name:
                      description: What users give to `--partition`.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$
                      maxLength: 63
                    nodeSets:
                      description: The names of its node sets.
                      type: array
                      items:
                        type: string
                        maxLength: 63
                      maxItems: 64
                    default:
                      description: Takes jobs that name no partition. So does a lone
                        one.
                      type: boolean
                      default: false
                    defaultMemoryPerCpu:
                      description: For jobs that ask for no memory. By default, an
                        even share of the smallest node.
                      type: string
                    maxTime:
                      description: 'The longest time limit: minutes, or as `--time`.'
                      default: UNLIMITED
                      x-kubernetes-int-or-string: true
                    defaultTime:
                      description: For jobs that give no time limit. By default `maxTime`.
                      x-kubernetes-int-or-string: true
                    maxNodes:
                      description: The most nodes for one job.
                      type: integer
                      minimum: 1
                      maximum: 100000
                  required:
                  - name
                  - nodeSets
                description: A queue over some node sets. Partitions may overlap.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                minItems: 1
                maxItems: 64
                x-kubernetes-validations:
                - rule: self.filter(p, p.default).size() <= 1
                  message: only one partition may be the default
              scheduler:
                description: Who goes next.
                type: object
                properties:
                  plugin:
                    description: The scheduler plugin. Changing it needs a restart.
                    type: string
                    default: fifo
                default:
                  plugin: fifo
              jobs:
                description: Limits and defaults for every job.
                type: object
                properties:
                  maxCount:
                    description: The most jobs and array tasks in the queue.
                    type: integer
                    minimum: 1
                    default: 1000000
                  maxArraySize:
                    description: Array indexes must be below this.
                    type: integer
                    minimum: 1
                    maximum: 4000001
                    default: 100001
                  requeue:
                    description: Whether batch jobs may be requeued unless they say
                      not.
                    type: boolean
                    default: true
                  maxRequeues:
                    description: A job that node failures have requeued more often
                      than this is held.
                    type: integer
                    minimum: 0
                    default: 5
                  keepFinishedSeconds:
                    description: How long squeue and scontrol know a finished job.
                    type: integer
                    minimum: 1
                    maximum: 86400
                    default: 300
                  mailProgram:
                    description: Run by the dispatcher as `PROGRAM -s SUBJECT ADDRESS`.
                    type: string
                    pattern: ^(/.*)?$
                    default: /usr/bin/mail
                default:
                  maxCount: 1000000
                  maxArraySize: 100001
                  requeue: true
                  maxRequeues: 5
                  keepFinishedSeconds: 300
                  mailProgram: /usr/bin/mail
              containers:
                description: How nodes hold jobs.
                type: object
                properties:
                  plugin:
                    description: '`cgroup`, `process`, `cray`, or `auto` for the best
                      that a node has.'
                    type: string
                    default: auto
                  options:
                    description: The plugin's own settings.
                    type: object
                    additionalProperties:
                      type: string
                    default: {}
                  prolog:
                    description: Run on each node before a job. Failure drains it
                      and requeues.
                    type: string
                    pattern: ^(/.*)?$
                    default: ''
                  epilog:
                    description: Run on each node after a job. Failure drains the
                      node.
                    type: string
                    pattern: ^(/.*)?$
                    default: ''
                  tmpDir:
                    description: Where jobs' private TMPDIRs are made.
                    type: string
                    pattern: ^/
                    default: /tmp
                  debug:
                    description: Log every container call, and its time.
                    type: array
                    items:
                      enum:
                      - calls
                      - times
                      type: string
                    default: []
                default:
                  plugin: auto
                  options: {}
                  prolog: ''
                  epilog: ''
                  tmpDir: /tmp
                  debug: []
              switch:
                description: How jobs get their share of the interconnect.
                type: object
                properties:
                  plugin:
                    description: '`ports`, `none`, `hpe_slingshot`, `nvidia_imex`
                      or a site''s.'
                    type: string
                    default: ports
                  loadAll:
                    description: Load every installed switch plugin, not only this
                      one.
                    type: boolean
                    default: false
                  options:
                    description: The plugin's own settings.
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    default: {}
                default:
                  plugin: ports
                  loadAll: false
                  options: {}
              profiles:
                description: Samples of what jobs use.
                type: object
                properties:
                  dir:
                    description: Holds a folder for each user. By default `profiles`,
                      beside the commands' `bin`.
                    type: string
                    pattern: ^(/.*)?$
                    default: ''
                  default:
                    description: What is sampled for jobs that give no `--profile`.
                    type: array
                    items:
                      enum:
                      - energy
                      - filesystem
                      - gpu
                      - network
                      - task
                      type: string
                    default: []
                  intervalSeconds:
                    description: Between samples, for jobs that give no `--acctg-freq`.
                    type: integer
                    minimum: 1
                    maximum: 86400
                    default: 30
                  merge:
                    description: Whether the merger gathers and merges the files of
                      each job that ends.
                    type: boolean
                    default: true
                default:
                  dir: ''
                  default: []
                  intervalSeconds: 30
                  merge: true
              power:
                description: For node sets with `minReplicas`. On Kubernetes the operator
                  takes the programs' place.
                type: object
                properties:
                  suspendProgram:
                    description: Run by the dispatcher with a host list to power off.
                    type: string
                    pattern: ^(/.*)?$
                    default: ''
                  resumeProgram:
                    description: Run by the dispatcher with a host list to power on.
                    type: string
                    pattern: ^(/.*)?$
                    default: ''
                  idleSeconds:
                    description: How long a node is idle before it sleeps.
                    type: number
                    minimum: 0
                    default: 300
                  suspendTimeout:
                    description: Seconds that powering off takes; it is not woken
                      meanwhile.
                    type: number
                    minimum: 0.1
                    default: 30
                  resumeTimeout:
                    description: Seconds that a node may take to boot before its jobs
                      are requeued.
                    type: number
                    minimum: 0.1
                    default: 600
                default:
                  suspendProgram: ''
                  resumeProgram: ''
                  idleSeconds: 300
                  suspendTimeout: 30
                  resumeTimeout: 600
              timeouts:
                description: All in seconds.
                type: object
                properties:
                  message:
                    description: A node silent for this long is not responding.
                    type: number
                    minimum: 0.1
                    maximum: 3600
                    default: 10
                  node:
                    description: A node silent for this long is lost, and its jobs
                      requeued.
                    type: number
                    minimum: 1
                    maximum: 86400
                    default: 60
                  killWait:
                    description: Between SIGTERM and SIGKILL.
                    type: number
                    minimum: 0
                    maximum: 86400
                    default: 30
                  unkillable:
                    description: A job alive this long after SIGKILL drains its node.
                    type: number
                    minimum: 0.1
                    maximum: 86400
                    default: 60
                  hook:
                    description: The longest a prolog or epilog may run.
                    type: number
                    minimum: 0.1
                    maximum: 86400
                    default: 600
                  attendance:
                    description: An srun or salloc not heard of for this long loses
                      what it holds.
                    type: number
                    minimum: 1
                    maximum: 86400
                    default: 120
                default:
                  message: 10
                  node: 60
                  killWait: 30
                  unkillable: 60
                  hook: 600
                  attendance: 120
              kubernetes:
                description: How the cluster runs on Kubernetes.
                type: object
                properties:
                  store:
                    description: 'Where the queue and the accounting data are: in
                      SQLite on a volume, unless `postgres` is given.'
                    type: object
                    properties:
                      postgres:
                        description: One value of a Secret in the cluster's namespace.
                        type: object
                        properties:
                          name:
                            description: The Secret's name.
                            type: string
                            minLength: 1
                          key:
                            description: The value's key.
                            type: string
                            minLength: 1
                            default: uri
                        required:
                        - name
                      claimName:
                        description: An existing claim for SQLite. By default `CLUSTER-store`
                          is made, and kept.
                        type: string
                        default: ''
                      size:
                        description: The size of the claim that is made.
                        type: string
                        default: 10Gi
                      storageClassName:
                        description: The class of the claim that is made. Not one
                          on NFS.
                        type: string
                    default:
                      claimName: ''
                      size: 10Gi
                    x-kubernetes-validations:
                    - rule: has(self.postgres) == has(oldSelf.postgres) && self.claimName
                        == oldSelf.claimName
                      message: the store cannot be changed, which would leave the
                        queue behind
                  dispatcher:
                    description: The dispatcher's pods, where administrators run their
                      commands.
                    type: object
                    properties:
                      template:
                        description: A pod template. Batchyard runs in its first container.
                        type: object
                        default: {}
                        x-kubernetes-preserve-unknown-fields: true
                    default:
                      template: {}
                  login:
                    description: Pods where users run sbatch, srun and the rest.
                    type: object
                    properties:
                      replicas:
                        description: How many.
                        type: integer
                        minimum: 0
                        maximum: 1000
                        default: 0
                      template:
                        description: A pod template. Batchyard runs in its first container.
                        type: object
                        default: {}
                        x-kubernetes-preserve-unknown-fields: true
                    default:
                      replicas: 0
                      template: {}
                  profiles:
                    description: The profile merger's pod. There is one if `home`
                      or `spec.profiles.dir` is given.
                    type: object
                    properties:
                      template:
                        description: A pod template. Batchyard runs in its first container.
                        type: object
                        default: {}
                        x-kubernetes-preserve-unknown-fields: true
                    default:
                      template: {}
                  users:
                    type: array
                    items:
                      description: A user who exists in every pod of the cluster.
                      type: object
                      properties:
                        name:
                          description: The login name. The home is `/home/NAME`.
                          type: string
                          pattern: ^[A-Za-z_][A-Za-z0-9_.-]{0,31}$
                          maxLength: 63
                        uid:
                          description: The user id.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        gid:
                          description: The primary group's id. By default the uid.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        shell:
                          description: The login shell.
                          type: string
                          pattern: ^/[A-Za-z0-9_./-]+$
                          default: /bin/bash
                      required:
                      - name
                      - uid
                      x-kubernetes-validations:
                      - rule: '!(self.name in [''root'', ''batchyard'']) && self.uid
                          != 65532'
                        message: root, batchyard and uid 65532 are reserved
                    default: []
                    description: A user who exists in every pod of the cluster.
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                    maxItems: 5000
                  groups:
                    type: array
                    items:
                      description: A group that exists in every pod of the cluster.
                      type: object
                      properties:
                        name:
                          description: The group's name.
                          type: string
                          pattern: ^[A-Za-z_][A-Za-z0-9_.-]{0,31}$
                        gid:
                          description: The group id.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        members:
                          description: The names of its users.
                          type: array
                          items:
                            type: string
                          default: []
                      required:
                      - name
                      - gid
                    default: []
                    description: A group that exists in every pod of the cluster.
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                  jobUser:
                    description: 'Whom BatchJobs run as: one of `users`, or the built-in
                      `batchjob` (uid 65000).'
                    type: string
                    default: batchjob
                    maxLength: 63
                  home:
                    description: A volume source, such as `persistentVolumeClaim`,
                      for `/home` on nodes and logins.
                    type: object
                    default: {}
                    x-kubernetes-preserve-unknown-fields: true
                  memoryHeadroom:
                    description: What a node's pod has beyond its jobs' memory. By
                      default 512Mi and a tenth.
                    type: string
                  certificateDays:
                    description: A certificate's life. It is renewed after two thirds.
                    type: number
                    minimum: 0.0001
                    maximum: 3650
                    default: 90
                  networkPolicy:
                    description: Lets only the cluster's pods and the operator in,
                      but for the metrics ports.
                    type: boolean
                    default: true
                default:
                  store:
                    claimName: ''
                    size: 10Gi
                  dispatcher:
                    template: {}
                  login:
                    replicas: 0
                    template: {}
                  profiles:
                    template: {}
                  users: []
                  groups: []
                  jobUser: batchjob
                  home: {}
                  certificateDays: 90
                  networkPolicy: true
                x-kubernetes-validations:
                - rule: self.jobUser == 'batchjob' || self.users.exists(u, u.name
                    == self.jobUser)
                  message: jobUser must be one of users
            required:
            - nodeSets
            - partitions
            x-kubernetes-validations:
            - rule: self.partitions.all(p, p.nodeSets.all(name, self.nodeSets.exists(s,
                s.name == name)))
              message: a partition names a node set that does not exist
          status:
            description: What the operator last saw.
            type: object
            properties:
              observedGeneration:
                description: The generation that this status is about.
                type: integer
              conditions:
                description: Accepted, Ready and Progressing.
                type: array
                items:
                  description: One aspect of the object's state.
                  type: object
                  properties:
                    type:
                      description: Which aspect.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    lastTransitionTime:
                      description: When its status last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              nodes:
                description: The cluster's nodes.
                type: object
                properties:
                  total:
                    description: Declared, including those that sleep.
                    type: integer
                  wanted:
                    description: Those that should have a pod now.
                    type: integer
                  ready:
                    description: Those of them that are linked to the dispatcher.
                    type: integer
                  updated:
                    description: Those of them whose pod has the current template.
                    type: integer
                  busy:
                    description: Those that hold a job.
                    type: integer
                  drained:
                    description: Those that are drained, down or being removed.
                    type: integer
                required:
                - total
                - wanted
                - ready
                - updated
                - busy
                - drained
              jobs:
                description: Jobs and array tasks in the queue, however they were
                  submitted.
                type: object
                properties:
                  pending:
                    description: Waiting.
                    type: integer
                  running:
                    description: Holding nodes.
                    type: integer
                required:
                - pending
                - running
            required:
            - observedGeneration
            - conditions
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$')
          message: the name must start with a letter, and be up to 40 of a-z, 0-9
            and -
