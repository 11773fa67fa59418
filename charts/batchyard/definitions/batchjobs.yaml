# Generated from the model by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: batchjobs.batchyard.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: batchyard.dev
  scope: Namespaced
  names:
    kind: BatchJob
    plural: batchjobs
    singular: batchjob
    shortNames:
    - bj
    categories:
    - batchyard
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Job
      type: integer
      jsonPath: .status.jobId
    - name: State
      type: string
      jsonPath: .status.state
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Nodes
      type: string
      jsonPath: .status.nodes
    - name: Exit
      type: integer
      jsonPath: .status.exitCode
    - name: Cluster
      type: string
      jsonPath: .spec.cluster
      priority: 1
    - name: Succeeded
      type: integer
      jsonPath: .status.array.succeeded
      priority: 1
    - name: Failed
      type: integer
      jsonPath: .status.array.failed
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A batch script or a command that runs once on a BatchCluster
          of its namespace. Deleting it cancels it.
        required:
        - spec
        properties:
          metadata:
            type: object
          spec:
            description: A script or a command to run once, as the cluster's `jobUser`.
            type: object
            properties:
              cluster:
                description: A BatchCluster in this namespace. It may be created later.
                type: string
                maxLength: 253
                minLength: 1
              script:
                description: A batch script, whose `#SBATCH` lines count. Without
                  a `#!` line, bash runs it.
                type: string
                maxLength: 1048576
                minLength: 1
              command:
                description: 'Instead of a script: a program and its arguments.'
                type: array
                items:
                  type: string
                  maxLength: 131071
                maxItems: 1000
                minItems: 1
              args:
                description: Arguments for the script or command.
                type: array
                items:
                  type: string
                  maxLength: 131071
                maxItems: 1000
              env:
                type: array
                items:
                  description: A variable of the job's environment. It overrides the
                    node's own, and `--export`.
                  type: object
                  properties:
                    name:
                      description: Its name.
                      type: string
                      maxLength: 253
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    value:
                      description: Its value, taken literally.
                      type: string
                      maxLength: 131071
                      default: ''
                  required:
                  - name
                maxItems: 1000
                description: A variable of the job's environment. It overrides the
                  node's own, and `--export`.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              image:
                description: '`--container-image`: a path on the nodes, or a name
                  in a registry.'
                type: string
                maxLength: 4096
                minLength: 1
              mounts:
                description: '`--container-mounts`: each `SOURCE[:TARGET[:ro]]`.'
                type: array
                items:
                  type: string
                  maxLength: 4096
                  minLength: 1
                maxItems: 100
              workingDir:
                description: '`--chdir`. By default the job user''s home.'
                type: string
                maxLength: 4096
                minLength: 1
              output:
                description: '`--output`. By default `slurm-%j.out`.'
                type: string
                maxLength: 4096
                minLength: 1
              outputTailLines:
                description: How many last lines to show at its end, up to 8 KiB.
                type: integer
                minimum: 0
                maximum: 1000
              partition:
                description: '`--partition`.'
                type: string
                maxLength: 253
                minLength: 1
              reservation:
                description: '`--reservation`.'
                type: string
                maxLength: 253
                minLength: 1
              account:
                description: '`--account`.'
                type: string
                maxLength: 253
                minLength: 1
              qos:
                description: '`--qos`.'
                type: string
                maxLength: 253
                minLength: 1
              nice:
                description: '`--nice`: lowers its priority.'
                type: integer
                minimum: 0
                maximum: 2147483645
              resources:
                description: What the job asks for. Each field overrides that option
                  of the script.
                type: object
                properties:
                  nodes:
                    description: '`--nodes`.'
                    type: integer
                    minimum: 1
                    maximum: 100000
                  tasks:
                    description: '`--ntasks`.'
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  tasksPerNode:
                    description: '`--ntasks-per-node`.'
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  cpusPerTask:
                    description: '`--cpus-per-task`.'
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  gpusPerNode:
                    description: '`--gpus-per-node`.'
                    type: integer
                    minimum: 0
                    maximum: 1024
                  gpus:
                    description: '`--gpus`: in all.'
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  gpuType:
                    description: The type of `gpus` or `gpusPerNode`.
                    type: string
                    maxLength: 253
                    minLength: 1
                  gres:
                    description: '`--gres`, such as `fpga:1,scratch:100G`.'
                    type: string
                    maxLength: 4096
                    minLength: 1
                  constraint:
                    description: '`--constraint`, such as `ib&(rome|milan)`.'
                    type: string
                    maxLength: 4096
                    minLength: 1
                  switches:
                    description: '`--switches`, such as `1@10:00`.'
                    type: string
                    maxLength: 253
                    minLength: 1
                  memory:
                    description: '`--mem`: for each node, with a unit, such as `4Gi`.'
                    type: string
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?[KMGT]i?$
                  memoryPerCpu:
                    description: '`--mem-per-cpu`, in the same units.'
                    type: string
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?[KMGT]i?$
                x-kubernetes-validations:
                - rule: '!(has(self.memory) && has(self.memoryPerCpu))'
                  message: give either memory or memoryPerCpu
              timeLimit:
                description: '`--time`: minutes, or text such as `2-12:00:00`.'
                x-kubernetes-int-or-string: true
              array:
                description: '`--array`, such as `0-99%10`.'
                type: string
                maxLength: 4096
                minLength: 1
              dependsOn:
                type: array
                items:
                  description: Another BatchJob of this cluster that must come first.
                  type: object
                  properties:
                    name:
                      description: Its name. It may be created later.
                      type: string
                      maxLength: 253
                      minLength: 1
                    condition:
                      description: It has succeeded, failed, ended or started; or
                        its task of the same index succeeded.
                      enum:
                      - after
                      - afterany
                      - aftercorr
                      - afternotok
                      - afterok
                      default: afterok
                      type: string
                  required:
                  - name
                maxItems: 1000
                description: Another BatchJob of this cluster that must come first.
              profile:
                description: Samples the job's tasks as it runs.
                type: object
                properties:
                  sources:
                    description: '`--profile`. An empty list turns it off.'
                    type: array
                    items:
                      enum:
                      - energy
                      - filesystem
                      - gpu
                      - network
                      - task
                      type: string
                    maxItems: 16
                    default:
                    - task
                  intervalSeconds:
                    description: '`--acctg-freq`, for all.'
                    type: integer
                    minimum: 1
                    maximum: 65535
              options:
                description: Any other options of sbatch, such as `--exclusive`.
                type: array
                items:
                  type: string
                  maxLength: 4096
                  minLength: 1
                maxItems: 100
              hold:
                description: Keeps it from starting, until this is false. Changeable.
                type: boolean
              signal:
                description: A signal for the running job. It is sent once.
                type: object
                properties:
                  name:
                    description: Such as `USR1` or `SIGTERM`.
                    type: string
                    maxLength: 16
                    pattern: ^[A-Za-z0-9]+$
                  serial:
                    description: Raise it to send another.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                    default: 1
                  target:
                    description: The script or command alone, the tasks that srun
                      has started, or every process.
                    enum:
                    - all
                    - batch
                    - steps
                    default: batch
                    type: string
                required:
                - name
              shrinkTo:
                description: Gives up all nodes but this many. It may be lowered.
                type: integer
                minimum: 1
                maximum: 100000
              ttlSecondsAfterFinished:
                description: Deletes the object this long after the end. Changeable.
                type: integer
                minimum: 0
                maximum: 2147483647
            required:
            - cluster
            x-kubernetes-validations:
            - rule: has(self.script) != has(self.command)
              message: give either script or command
            - rule: '(has(self.cluster) ? has(oldSelf.cluster) && self.cluster ==
                oldSelf.cluster : !has(oldSelf.cluster)) && (has(self.script) ? has(oldSelf.script)
                && self.script == oldSelf.script : !has(oldSelf.script)) && (has(self.command)
                ? has(oldSelf.command) && self.command == oldSelf.command : !has(oldSelf.command))
                && (has(self.args) ? has(oldSelf.args) && self.args == oldSelf.args
                : !has(oldSelf.args)) && (has(self.env) ? has(oldSelf.env) && self.env
                == oldSelf.env : !has(oldSelf.env)) && (has(self.image) ? has(oldSelf.image)
                && self.image == oldSelf.image : !has(oldSelf.image)) && (has(self.mounts)
                ? has(oldSelf.mounts) && self.mounts == oldSelf.mounts : !has(oldSelf.mounts))
                && (has(self.workingDir) ? has(oldSelf.workingDir) && self.workingDir
                == oldSelf.workingDir : !has(oldSelf.workingDir)) && (has(self.output)
                ? has(oldSelf.output) && self.output == oldSelf.output : !has(oldSelf.output))
                && (has(self.outputTailLines) ? has(oldSelf.outputTailLines) && self.outputTailLines
                == oldSelf.outputTailLines : !has(oldSelf.outputTailLines)) && (has(self.partition)
                ? has(oldSelf.partition) && self.partition == oldSelf.partition :
                !has(oldSelf.partition)) && (has(self.reservation) ? has(oldSelf.reservation)
                && self.reservation == oldSelf.reservation : !has(oldSelf.reservation))
                && (has(self.account) ? has(oldSelf.account) && self.account == oldSelf.account
                : !has(oldSelf.account)) && (has(self.qos) ? has(oldSelf.qos) && self.qos
                == oldSelf.qos : !has(oldSelf.qos)) && (has(self.nice) ? has(oldSelf.nice)
                && self.nice == oldSelf.nice : !has(oldSelf.nice)) && (has(self.resources)
                ? has(oldSelf.resources) && self.resources == oldSelf.resources :
                !has(oldSelf.resources)) && (has(self.timeLimit) ? has(oldSelf.timeLimit)
                && self.timeLimit == oldSelf.timeLimit : !has(oldSelf.timeLimit))
                && (has(self.array) ? has(oldSelf.array) && self.array == oldSelf.array
                : !has(oldSelf.array)) && (has(self.dependsOn) ? has(oldSelf.dependsOn)
                && self.dependsOn == oldSelf.dependsOn : !has(oldSelf.dependsOn))
                && (has(self.profile) ? has(oldSelf.profile) && self.profile == oldSelf.profile
                : !has(oldSelf.profile)) && (has(self.options) ? has(oldSelf.options)
                && self.options == oldSelf.options : !has(oldSelf.options))'
              message: 'only hold, signal, shrinkTo, ttlSecondsAfterFinished can be
                changed: for anything else, create another BatchJob'
            - rule: '!has(oldSelf.signal) || has(self.signal) && (self.signal == oldSelf.signal
                || self.signal.serial > oldSelf.signal.serial)'
              message: 'a signal cannot be taken back: to send another, raise signal.serial'
            - rule: '!has(oldSelf.shrinkTo) || has(self.shrinkTo) && self.shrinkTo
                <= oldSelf.shrinkTo'
              message: 'a job cannot grow again: shrinkTo can only be lowered'
          status:
            description: What the operator last saw.
            type: object
            properties:
              state:
                description: As squeue has it, or WAITING, REJECTED, UNKNOWN or LOST.
                type: string
              reason:
                description: Why it waits or has failed, in one word.
                type: string
              message:
                description: The same for people, where there is more to say.
                type: string
              jobId:
                description: Its id for squeue, sacct and scancel.
                type: integer
              clusterUid:
                description: The UID of the BatchCluster that has that job.
                type: string
              nodes:
                description: Where it runs or ran, as a host list.
                type: string
              exitCode:
                description: The script's, or 128 plus the signal that killed it.
                type: integer
              restarts:
                description: How often it has been requeued.
                type: integer
              array:
                description: An array's tasks.
                type: object
                properties:
                  total:
                    description: All of them.
                    type: integer
                  pending:
                    description: Waiting.
                    type: integer
                  running:
                    description: Holding nodes.
                    type: integer
                  succeeded:
                    description: Ended with exit code 0.
                    type: integer
                  failed:
                    description: Ended in any other way.
                    type: integer
                  shownTask:
                    description: 'The one that the rest of the status is about: a
                      running one, else the worst end.'
                    type: integer
                required:
                - total
                - pending
                - running
                - succeeded
                - failed
              startTime:
                format: date-time
                description: When it started.
                type: string
              completionTime:
                format: date-time
                description: When it ended, in whatever way.
                type: string
              outputPath:
                description: Its standard output, as its first node sees it.
                type: string
              outputTail:
                description: The end of that file, if `outputTailLines` asks.
                type: string
              signal:
                description: What became of `spec.signal`.
                type: object
                properties:
                  serial:
                    description: Which one.
                    type: integer
                  delivered:
                    description: False if the job was not running. It is not sent
                      later.
                    type: boolean
                required:
                - serial
                - delivered
              observedGeneration:
                description: The last generation that has been acted on.
                type: integer
              conditions:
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
                description: One aspect of the object's state.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            required:
            - state
        x-kubernetes-validations:
        - rule: '!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, d.name !=
            self.metadata.name)'
          message: a BatchJob cannot depend on itself
