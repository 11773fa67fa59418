"""sshd's host keys, made once and kept in a Secret. Nodes have their own, so none can pose as a login pod."""

from base64 import b64decode, b64encode

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from batchyard_operator.api import ApiError, Object
from batchyard_operator.cluster import pods
from batchyard_operator.cluster.names import SECRETS, Plan
from batchyard_operator.cluster.owned import Owned
from batchyard_operator.pod import layout


def _new_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()
    )


def _public(key: bytes) -> bytes:
    public = forms.load_ssh_private_key(key, None).public_key()
    return public.public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)


class HostKeys:
    """A key that an administrator puts in the Secret is kept. One that is deleted is written again."""

    def __init__(self, owned: Owned) -> None:
        self._owned = owned
        self._keys: dict[str, bytes] = {}
        self._made: tuple[Plan, object, Object] | None = None

    async def keep(self, plan: Plan) -> None:
        if plan.manifest.spec.kubernetes.has_ssh:
            live = (await self._owned.list(SECRETS)).get(plan.name(pods.HOST_KEYS))
            data = live.get("data", {}) if live else {}
            if not self._made or self._made[0] is not plan or self._made[1] != data:
                self._made = plan, data, self._secret(plan, data)
            await self._owned.apply(SECRETS, self._made[2], live)

    def _secret(self, plan: Plan, data: dict[str, str]) -> Object:
        files: dict[str, bytes] = {}
        for role in "login", "node":
            key = b64decode(data.get(role, "")) or self._keys.get(role) or _new_key()
            try:
                files |= {role: key, f"{role}.pub": _public(key) + b"\n"}
            except (ValueError, TypeError, UnsupportedAlgorithm):
                problem = (
                    f"`{role}` in Secret {plan.name(pods.HOST_KEYS)} is not an OpenSSH key without a password"
                )
                raise ApiError(422, problem) from None
            self._keys[role] = key
        names = ",".join(name for each in plan.manifest.spec.node_sets for name in each.node_names)
        files[layout.KNOWN_HOSTS.name] = names.encode() + b" " + files["node.pub"]
        encoded = {name: b64encode(content).decode() for name, content in files.items()}
        return plan.object(SECRETS, pods.HOST_KEYS, data=encoded)
