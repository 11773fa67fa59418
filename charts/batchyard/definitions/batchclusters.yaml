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
                    gpuDevices:
                      description: Each GPU's device file, for device rules. By default
                        `/dev/nvidia0` and onwards.
                      type: array
                      items:
                        type: string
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
                    template:
                      description: 'On Kubernetes: a pod template for its nodes''
                        image, volumes and so on.'
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    gpuType:
                      description: The GPUs' type, such as `a100`, or a list with
                        one for each.
                      x-kubernetes-preserve-unknown-fields: true
                    gres:
                      description: What else each node has for `--gres`, counted by
                        `NAME` or `NAME:TYPE`.
                      type: object
                      additionalProperties:
                        type: integer
                        minimum: 0
                        maximum: 9007199254740992
                    features:
                      description: What `--constraint` chooses nodes by.
                      type: array
                      items:
                        type: string
                    weight:
                      description: Jobs take the lightest nodes that will do.
                      type: integer
                      minimum: 0
                    sockets:
                      description: Sockets on each node, for `--sockets-per-node`.
                      type: integer
                      minimum: 1
                    tmpDisk:
                      description: Temporary disk space for `--tmp`, such as `400Gi`.
                      type: string
                    checkGpus:
                      description: Drains a node while it has fewer GPUs than `gpus`.
                      type: boolean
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
                    defaultMemoryPerCpu:
                      description: For jobs that ask for no memory. By default, an
                        even share of the smallest node.
                      type: string
                    maxTime:
                      description: 'The longest time limit: minutes, or as `--time`.'
                      x-kubernetes-int-or-string: true
                    defaultTime:
                      description: For jobs that give no time limit. By default `maxTime`.
                      x-kubernetes-int-or-string: true
                    maxNodes:
                      description: The most nodes for one job.
                      type: integer
                      minimum: 1
                      maximum: 100000
                    defaultMemoryPerNode:
                      description: In place of `defaultMemoryPerCpu`.
                      type: string
                    defaultMemoryPerGpu:
                      description: For jobs that ask for GPUs and no memory.
                      type: string
                    defaultCpusPerGpu:
                      description: For jobs that ask for GPUs and no CPUs.
                      type: integer
                      minimum: 1
                      maximum: 65536
                    exclusive:
                      description: Gives every job whole nodes.
                      type: boolean
                    state:
                      description: '`DOWN` starts no job, `DRAIN` takes no new job,
                        and `INACTIVE` does neither.'
                      enum:
                      - DOWN
                      - DRAIN
                      - INACTIVE
                      - UP
                      type: string
                    priorityTier:
                      description: Jobs of a higher tier go first, and may preempt.
                      type: integer
                      minimum: 0
                      maximum: 65533
                    preemptMode:
                      description: What becomes of its victims. By default `preemption.mode`.
                      enum:
                      - cancel
                      - none
                      - requeue
                      - suspend
                      type: string
                    graceSeconds:
                      description: A victim's time between its warning and its end.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    oversubscribe:
                      description: This many of its jobs may take turns on one CPU.
                      type: integer
                      minimum: 1
                      maximum: 32767
                    minNodes:
                      description: The fewest nodes for one job.
                      type: integer
                      minimum: 0
                      maximum: 100000
                    maxMemoryPerNode:
                      description: The most that a job may ask for on one node.
                      type: string
                    maxMemoryPerCpu:
                      description: A job that asks for more memory is given more CPUs
                        to match.
                      type: string
                    allowGroups:
                      description: Only members of these Unix groups, by name or number.
                      type: array
                      items:
                        x-kubernetes-int-or-string: true
                    denyGroups:
                      description: No members of these Unix groups.
                      type: array
                      items:
                        x-kubernetes-int-or-string: true
                    allowAccounts:
                      description: Only these accounts' users, and those of accounts
                        beneath them.
                      type: array
                      items:
                        type: string
                    denyAccounts:
                      description: No jobs of these accounts, or beneath them.
                      type: array
                      items:
                        type: string
                    allowQos:
                      description: Only jobs with one of these QOS.
                      type: array
                      items:
                        type: string
                    denyQos:
                      description: No jobs with one of these QOS.
                      type: array
                      items:
                        type: string
                    rootOnly:
                      description: Only administrators' jobs.
                      type: boolean
                    qos:
                      description: A QOS whose limits hold for all jobs here, before
                        their own.
                      type: string
                    priorityJobFactor:
                      description: Its jobs' part of `priority.weights.partition`.
                      type: integer
                      minimum: 0
                      maximum: 65533
                    billingWeights:
                      description: 'What usage costs, such as `{cpu: 1, mem: 0.25G,
                        gres/gpu: 8}`. By default, CPUs.'
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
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
                - rule: self.filter(p, has(p.default) && p.default).size() <= 1
                  message: only one partition may be the default
              scheduler:
                description: Who goes next.
                type: object
                properties:
                  plugin:
                    description: '`backfill`, `responsive`, `fifo` or a site''s. Changing
                      it needs a restart.'
                    type: string
                  options:
                    description: The plugin's own settings, which need a restart too.
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
              preemption:
                description: Which jobs give way to which, and how.
                type: object
                properties:
                  by:
                    description: A job may preempt those of a lower `priorityTier`,
                      or those that its QOS names.
                    enum:
                    - none
                    - partition
                    - qos
                    type: string
                  mode:
                    description: What becomes of a victim whose partition or QOS does
                      not say.
                    enum:
                    - cancel
                    - none
                    - requeue
                    - suspend
                    type: string
                  exemptSeconds:
                    description: How long a job is safe after it starts or resumes.
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  timeSliceSeconds:
                    description: The length of a turn in partitions with `oversubscribe`.
                    type: integer
                    minimum: 1
                    maximum: 65533
              priority:
                description: The order of pending jobs, and how usage is counted for
                  fair share.
                type: object
                properties:
                  weights:
                    description: A priority is the sum of these, each times a factor
                      from 0 to 1. With none, the oldest goes first.
                    type: object
                    properties:
                      age:
                        description: Time spent eligible, up to `maxAge`.
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      fairShare:
                        description: How little of their share the user and account
                          have had.
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      jobSize:
                        description: The job's part of the cluster's nodes and CPUs.
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      partition:
                        description: The partition's `priorityJobFactor`, over the
                          highest.
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      qos:
                        description: The QOS's priority, over the highest.
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      association:
                        description: The association's priority, over the highest.
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      tres:
                        description: The job's part of its partition's `cpu`, `mem`,
                          `node` or `gres/NAME`.
                        type: object
                        additionalProperties:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                  maxAge:
                    description: 'The wait that earns all of the age weight: minutes,
                      or as `--time`.'
                    x-kubernetes-int-or-string: true
                  decayHalfLife:
                    description: Usage counts half after this long. With 0 it never
                      fades.
                    x-kubernetes-int-or-string: true
                  usageResetPeriod:
                    description: Usage is cleared when such a period begins, in UTC.
                      Weeks begin on Sunday.
                    enum:
                    - daily
                    - monthly
                    - none
                    - quarterly
                    - weekly
                    - yearly
                    type: string
                  calcPeriodSeconds:
                    description: How often age and fair share are worked out again.
                    type: number
                    minimum: 0.1
                    maximum: 86400
                  favorSmall:
                    description: The size weight goes to small jobs, not large.
                    type: boolean
                  billLargest:
                    description: Bill only a job's dearest resource on each node,
                      as Slurm's MAX_TRES.
                    type: boolean
              enforcement:
                description: Which of `sacctmgr`'s settings bind jobs.
                type: object
                properties:
                  associations:
                    description: Refuse a job unless its user has been added to its
                      account.
                    type: boolean
                  qos:
                    description: Once a QOS has been added, refuse any that the job's
                      association does not have.
                    type: boolean
                  limits:
                    description: Apply the limits of associations and of QOS.
                    type: boolean
                  safe:
                    description: Start a job only if it can end within GrpTRESMins
                      and GrpWall. If false, jobs start while any is left, and are
                      ended when none is.
                    type: boolean
              jobs:
                description: Limits and defaults for every job.
                type: object
                properties:
                  maxCount:
                    description: The most jobs and array tasks in the queue.
                    type: integer
                    minimum: 1
                  maxArraySize:
                    description: Array indexes must be below this.
                    type: integer
                    minimum: 1
                    maximum: 4000001
                  requeue:
                    description: Whether batch jobs may be requeued unless they say
                      not.
                    type: boolean
                  maxRequeues:
                    description: A job that node failures have requeued more often
                      than this is held.
                    type: integer
                    minimum: 0
                  keepFinishedSeconds:
                    description: How long squeue and scontrol know a finished job.
                    type: integer
                    minimum: 1
                    maximum: 86400
                  mailProgram:
                    description: Run by the dispatcher as `PROGRAM -s SUBJECT ADDRESS`.
                    type: string
                    pattern: ^(/.*)?$
              containers:
                description: How nodes hold jobs.
                type: object
                properties:
                  plugin:
                    description: '`cgroup`, `process`, `cray`, or `auto` for the best
                      that a node has.'
                    type: string
                  options:
                    description: The plugin's own settings.
                    type: object
                    additionalProperties:
                      type: string
                  prolog:
                    description: Run on each node before a job. Failure drains it
                      and requeues.
                    type: string
                    pattern: ^(/.*)?$
                  epilog:
                    description: Run on each node after a job. Failure drains the
                      node.
                    type: string
                    pattern: ^(/.*)?$
                  taskProlog:
                    description: Run as the user before each task and script. Failure
                      fails it.
                    type: string
                    pattern: ^(/.*)?$
                  taskEpilog:
                    description: Run as the user after each task and script.
                    type: string
                    pattern: ^(/.*)?$
                  nodeLimits:
                    description: The `ulimit`s that jobs take from their node, unless
                      `--propagate` names them.
                    type: array
                    items:
                      enum:
                      - AS
                      - CORE
                      - CPU
                      - DATA
                      - FSIZE
                      - MEMLOCK
                      - NOFILE
                      - NPROC
                      - RSS
                      - STACK
                      type: string
                  tmpDir:
                    description: Where jobs' private TMPDIRs are made.
                    type: string
                    pattern: ^/
                  debug:
                    description: Log every container call, and its time.
                    type: array
                    items:
                      enum:
                      - calls
                      - times
                      type: string
              healthCheck:
                description: A program that each node runs from time to time.
                type: object
                properties:
                  program:
                    description: While it fails the node is drained, with its output
                      as reason.
                    type: string
                    pattern: ^(/.*)?$
                  intervalSeconds:
                    description: From the end of one run to the next.
                    type: number
                    minimum: 0.1
                    maximum: 604800
                  timeoutSeconds:
                    description: A run that takes longer is killed, and has failed.
                    type: number
                    minimum: 0.1
                    maximum: 86400
                  nodeState:
                    description: Run it only on nodes without jobs, or with.
                    enum:
                    - allocated
                    - any
                    - idle
                    type: string
              images:
                description: How nodes run tasks in users' container images.
                type: object
                properties:
                  plugin:
                    description: 'The task-launch plugin: `apptainer`, `none` or a
                      site''s.'
                    type: string
                  options:
                    description: The plugin's own settings.
                    type: object
                    additionalProperties:
                      type: string
              switch:
                description: How jobs get their share of the interconnect.
                type: object
                properties:
                  plugin:
                    description: '`ports`, `none`, `hpe_slingshot`, `nvidia_imex`
                      or a site''s.'
                    type: string
                  loadAll:
                    description: Load every installed switch plugin, not only this
                      one.
                    type: boolean
                  options:
                    description: The plugin's own settings.
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
              profiles:
                description: Samples of what jobs use.
                type: object
                properties:
                  dir:
                    description: Holds a folder for each user. By default `profiles`,
                      beside the commands' `bin`.
                    type: string
                    pattern: ^(/.*)?$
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
                  intervalSeconds:
                    description: Between samples, for jobs that give no `--acctg-freq`.
                    type: integer
                    minimum: 1
                    maximum: 86400
                  merge:
                    description: Whether the merger gathers and merges the files of
                      each job that ends.
                    type: boolean
              power:
                description: For node sets with `minReplicas`. On Kubernetes the operator
                  takes the programs' place.
                type: object
                properties:
                  suspendProgram:
                    description: Run by the dispatcher with a host list to power off.
                    type: string
                    pattern: ^(/.*)?$
                  resumeProgram:
                    description: Run by the dispatcher with a host list to power on.
                    type: string
                    pattern: ^(/.*)?$
                  idleSeconds:
                    description: How long a node is idle before it sleeps.
                    type: number
                    minimum: 0
                  suspendTimeout:
                    description: Seconds that powering off takes; it is not woken
                      meanwhile.
                    type: number
                    minimum: 0.1
                  resumeTimeout:
                    description: Seconds that a node may take to boot before its jobs
                      are requeued.
                    type: number
                    minimum: 0.1
              timeouts:
                description: All in seconds.
                type: object
                properties:
                  message:
                    description: A node silent for this long is not responding.
                    type: number
                    minimum: 0.1
                    maximum: 3600
                  node:
                    description: A node silent for this long is lost, and its jobs
                      requeued.
                    type: number
                    minimum: 1
                    maximum: 86400
                  killWait:
                    description: Between SIGTERM and SIGKILL.
                    type: number
                    minimum: 0
                    maximum: 86400
                  unkillable:
                    description: A job alive this long after SIGKILL drains its node.
                    type: number
                    minimum: 0.1
                    maximum: 86400
                  hook:
                    description: The longest a prolog or epilog may run.
                    type: number
                    minimum: 0.1
                    maximum: 86400
                  attendance:
                    description: An srun or salloc not heard of for this long loses
                      what it holds.
                    type: number
                    minimum: 1
                    maximum: 86400
              submitPolicy:
                description: Python code whose `check(job)` may change or reject each
                  job. Give either `source` or `file`.
                type: object
                properties:
                  source:
                    description: The code itself, which every user may read.
                    type: string
                  file:
                    description: Its path on each dispatcher's host.
                    type: string
                    pattern: ^(/.*)?$
                  options:
                    description: Given to it as `job.options`.
                    type: object
                    additionalProperties:
                      type: string
                  timeout:
                    description: A job is refused if its check takes more seconds
                      than this.
                    type: number
                    minimum: 0.1
                    maximum: 600
              audit:
                description: The record of who changed what.
                type: object
                properties:
                  keepDays:
                    description: How long an entry is kept. 0 keeps it for ever.
                    type: integer
                    minimum: 0
                    maximum: 36500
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
                      storageClassName:
                        description: The class of the claim that is made. Not one
                          on NFS.
                        type: string
                    default:
                      claimName: ''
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
                        x-kubernetes-preserve-unknown-fields: true
                  login:
                    description: Pods where users run sbatch, srun and the rest.
                    type: object
                    properties:
                      replicas:
                        description: How many.
                        type: integer
                        minimum: 0
                        maximum: 1000
                      template:
                        description: A pod template. Batchyard runs in its first container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  profiles:
                    description: The profile merger's pod. There is one if `home`
                      or `spec.profiles.dir` is given.
                    type: object
                    properties:
                      template:
                        description: A pod template. Batchyard runs in its first container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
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
                        sshKeys:
                          description: Public keys, each a line of `authorized_keys`.
                          type: array
                          items:
                            type: string
                      required:
                      - name
                      - uid
                      x-kubernetes-validations:
                      - rule: '!(self.name in [''root'', ''batchyard'']) && self.uid
                          != 65532'
                        message: root, batchyard and uid 65532 are reserved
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
                      required:
                      - name
                      - gid
                    description: A group that exists in every pod of the cluster.
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                  sssdSecret:
                    description: A Secret with `sssd.conf` and any files that it names,
                      for directory users.
                    type: string
                  ssh:
                    description: sshd, which runs in login pods once `sshKeys`, `sssdSecret`
                      or a field here is set.
                    type: object
                    properties:
                      serviceType:
                        description: The type of the Service `CLUSTER-ssh`, which
                          leads to the login pods.
                        enum:
                        - ClusterIP
                        - LoadBalancer
                        - NodePort
                        type: string
                      nodes:
                        description: Nodes run sshd too, for users with a job there.
                          Such a login joins the job.
                        type: boolean
                  jobUser:
                    description: 'Whom BatchJobs run as: one of `users`, or the built-in
                      `batchjob` (uid 65000).'
                    type: string
                    maxLength: 63
                  home:
                    description: A volume source, such as `persistentVolumeClaim`,
                      for `/home` on nodes and logins.
                    type: object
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
                  networkPolicy:
                    description: Lets only the cluster's pods and the operator in,
                      but for the metrics ports.
                    type: boolean
                default: {}
                x-kubernetes-validations:
                - rule: '!has(self.jobUser) || self.jobUser == ''batchjob'' || has(self.users)
                    && self.users.exists(u, u.name == self.jobUser)'
                  message: jobUser must be one of users
              topology:
                description: Which nodes are near each other.
                type: object
                properties:
                  plugin:
                    description: '`flat`, `tree` or a site''s. By default `tree` if
                      there are switches or labels.'
                    type: string
                  switches:
                    description: In any order.
                    type: array
                    items:
                      description: A line of Slurm's topology.conf. Give either `nodes`
                        or `switches`.
                      type: object
                      properties:
                        name:
                          description: The switch's name.
                          type: string
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$
                        nodes:
                          description: A leaf's nodes, as a host list. Leaves may
                            share nodes.
                          type: string
                        switches:
                          description: The switches beneath it, as a host list.
                          type: string
                      required:
                      - name
                  nodeLabels:
                    description: 'On Kubernetes, in place of `switches`: the labels
                      that name them, topmost first.'
                    type: array
                    items:
                      type: string
                  maxSwitchWait:
                    description: The most seconds that a job waits for its `--switches`.
                    type: integer
                    minimum: 0
              licenses:
                description: 'What jobs take with `--licenses`, such as `{ansys: 20}`.'
                type: object
                additionalProperties:
                  type: integer
                  minimum: 0
                  maximum: 4294967295
                maxProperties: 1000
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
