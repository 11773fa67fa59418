"""The parts of a BatchCluster that only the operator reads."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from batchyard.model.process import Identity
from batchyard.model.section import Section

_ACCOUNT = r"^[A-Za-z_][A-Za-z0-9_.-]{0,31}$"
_MAX_ID = 2**31 - 1
_TEMPLATE = Meta(description="A pod template. Batchyard runs in its first container.")


class User(Section, frozen=True):
    """A user who exists in every pod of the cluster."""

    name: Annotated[str, Meta(pattern=_ACCOUNT, description="The login name. The home is `/home/NAME`.")]
    uid: Annotated[int, Meta(ge=1, le=_MAX_ID, description="The user id.")]
    gid: (
        Annotated[int, Meta(ge=1, le=_MAX_ID, description="The primary group's id. By default the uid.")]
        | None
    ) = None
    shell: Annotated[str, Meta(pattern=r"^/[A-Za-z0-9_./-]+$", description="The login shell.")] = "/bin/bash"
    ssh_keys: Annotated[
        tuple[str, ...], Meta(description="Public keys, each a line of `authorized_keys`.")
    ] = ()

    @property
    def home(self) -> str:
        return f"/home/{self.name}"


class Group(Section, frozen=True):
    """A group that exists in every pod of the cluster."""

    name: Annotated[str, Meta(pattern=_ACCOUNT, description="The group's name.")]
    gid: Annotated[int, Meta(ge=1, le=_MAX_ID, description="The group id.")]
    members: Annotated[tuple[str, ...], Meta(description="The names of its users.")] = ()


DEFAULT_JOB_USER = User("batchjob", 65000)
DAEMON_USER = User("batchyard", 65532, shell="/bin/false")


class SecretKey(Section, frozen=True):
    """One value of a Secret in the cluster's namespace."""

    name: Annotated[str, Meta(min_length=1, description="The Secret's name.")]
    key: Annotated[str, Meta(min_length=1, description="The value's key.")] = "uri"


class Store(Section, frozen=True):
    """Where the queue and the accounting data are: in SQLite on a volume, unless `postgres` is given."""

    postgres: (
        Annotated[SecretKey, Meta(description="A `postgresql://` URL. It also adds a standby dispatcher.")]
        | None
    ) = None
    claim_name: Annotated[
        str, Meta(description="An existing claim for SQLite. By default `CLUSTER-store` is made, and kept.")
    ] = ""
    size: Annotated[str, Meta(description="The size of the claim that is made.")] = "10Gi"
    storage_class_name: (
        Annotated[str, Meta(description="The class of the claim that is made. Not one on NFS.")] | None
    ) = None


class DispatcherPods(Section, frozen=True):
    """The dispatcher's pods, where administrators run their commands."""

    template: Annotated[dict[str, Any], _TEMPLATE] = {}


class LoginPods(Section, frozen=True):
    """Pods where users run sbatch, srun and the rest."""

    replicas: Annotated[int, Meta(ge=0, le=1000, description="How many.")] = 0
    template: Annotated[dict[str, Any], _TEMPLATE] = {}


class Ssh(Section, frozen=True):
    """sshd, which runs in login pods once `sshKeys`, `sssdSecret` or a field here is set."""

    service_type: Annotated[
        Literal["ClusterIP", "NodePort", "LoadBalancer"],
        Meta(description="The type of the Service `CLUSTER-ssh`, which leads to the login pods."),
    ] = "ClusterIP"
    nodes: Annotated[
        bool, Meta(description="Nodes run sshd too, for users with a job there. Such a login joins the job.")
    ] = False


class MergerPod(Section, frozen=True):
    """The profile merger's pod. There is one if `home` or `spec.profiles.dir` is given."""

    template: Annotated[dict[str, Any], _TEMPLATE] = {}


class Kubernetes(Section, frozen=True):
    """How the cluster runs on Kubernetes."""

    store: Store = Store()
    dispatcher: DispatcherPods = DispatcherPods()
    login: LoginPods = LoginPods()
    profiles: MergerPod = MergerPod()
    users: tuple[User, ...] = ()
    groups: tuple[Group, ...] = ()
    sssd_secret: Annotated[
        str, Meta(description="A Secret with `sssd.conf` and any files that it names, for directory users.")
    ] = ""
    ssh: Ssh = Ssh()
    job_user: Annotated[
        str,
        Meta(description="Whom BatchJobs run as: one of `users`, or the built-in `batchjob` (uid 65000)."),
    ] = DEFAULT_JOB_USER.name
    home: Annotated[
        dict[str, Any],
        Meta(
            description="A volume source, such as `persistentVolumeClaim`, for `/home` on nodes and logins."
        ),
    ] = {}
    memory_headroom: (
        Annotated[
            str,
            Meta(description="What a node's pod has beyond its jobs' memory. By default 512Mi and a tenth."),
        ]
        | None
    ) = None
    certificate_days: Annotated[
        float, Meta(ge=0.0001, le=3650, description="A certificate's life. It is renewed after two thirds.")
    ] = 90
    network_policy: Annotated[
        bool, Meta(description="Lets only the cluster's pods and the operator in, but for the metrics ports.")
    ] = True

    @property
    def all_users(self) -> dict[str, User]:
        built_in = (DEFAULT_JOB_USER,) if self.job_user == DEFAULT_JOB_USER.name else ()
        return {user.name: user for user in (*built_in, *self.users)}

    @property
    def has_ssh(self) -> bool:
        return bool(self.sssd_secret) or self.ssh != Ssh() or any(user.ssh_keys for user in self.users)

    def identity(self, name: str) -> Identity:
        """As logging in to a pod would give it."""
        user = self.all_users[name]
        gid = user.gid or user.uid
        primary = next((group.name for group in self.groups if group.gid == gid), name)
        groups = {gid, *(group.gid for group in self.groups if name in group.members)}
        names = tuple(group.name for group in self.groups if group.gid in groups)
        return Identity(user.uid, gid, name, primary, tuple(sorted(groups)), group_names=names)
