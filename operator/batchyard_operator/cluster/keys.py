"""A cluster's authority and certificates, each in a Secret of its own."""

import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from datetime import timedelta

from batchyard.transport.authority import Authority, lifetime, new_key, public_key, until_renewal
from batchyard.transport.tls import AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE, Role
from batchyard_operator.api import ApiError, Object
from batchyard_operator.cluster import names, pods
from batchyard_operator.cluster.names import SECRETS, Plan
from batchyard_operator.cluster.owned import Owned

_AUTHORITY = "authority"
_SHARED = {"dispatcher-tls": Role.DISPATCHER, "admin-tls": Role.ADMIN, "login-tls": Role.LOGIN}


def _files(secret: Object | None) -> dict[str, bytes]:
    return {name: b64decode(text) for name, text in (secret or {}).get("data", {}).items()}


def _data(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: b64encode(content).decode() for name, content in files.items()}


class Keys:
    def __init__(self, owned: Owned) -> None:
        self._owned = owned
        self._authority: Authority | None = None
        self._checked: dict[str, tuple[object, float]] = {}
        """Each holder's Secret as it was last found, and when its renewal is due."""
        self.versions: dict[str, str] = {}
        """Changes when a holder's files do."""

    async def authority(self, plan: Plan) -> Authority:
        """A Secret that was deleted or damaged is written again from memory, if the operator has seen it."""
        live = (await self._owned.list(SECRETS)).get(plan.name(_AUTHORITY))
        files = _files(live)
        if self._authority is None and live:
            try:
                until_renewal(files[AUTHORITY_FILE])
                self._authority = Authority(files[KEY_FILE], files[AUTHORITY_FILE])
            except (KeyError, ValueError, AssertionError):
                raise ApiError(
                    422, f"Secret {plan.name(_AUTHORITY)} is damaged: restore or delete it"
                ) from None
        authority = self._authority or Authority(new_key())
        wanted = {KEY_FILE: authority.key, AUTHORITY_FILE: authority.certificate}
        await self._owned.apply(SECRETS, plan.object(SECRETS, _AUTHORITY, data=_data(wanted)), live)
        if self._authority is None and self._owned.problems:
            raise self._owned.problems[0]
        self._authority = authority
        return authority

    async def issue(self, plan: Plan, nodes: Iterable[str]) -> None:
        assert self._authority
        holders = {holder: (role, role.value) for holder, role in _SHARED.items()}
        holders |= {pods.keys_of(node): (Role.NODE, node) for node in nodes}
        valid_for = timedelta(seconds=round(plan.manifest.spec.kubernetes.certificate_days * 86400))
        secrets = await self._owned.list(SECRETS)
        for holder, (role, name) in holders.items():
            live = secrets.get(plan.name(holder))
            seen = live and live["metadata"]["resourceVersion"], valid_for
            checked, due = self._checked.get(holder, (None, 0.0))
            if live and checked == seen and time.time() < due:
                continue
            refusals = len(self._owned.problems)
            files = _renewed(self._authority, _files(live), role, name, valid_for)
            secret = plan.object(SECRETS, holder, data=_data(files))
            if role is Role.NODE:
                secret["metadata"]["labels"][names.NODE_LABEL] = name
            await self._owned.apply(SECRETS, secret, live)
            if len(self._owned.problems) == refusals:
                self._checked[holder] = (
                    seen,
                    time.time() + until_renewal(files[CERTIFICATE_FILE]).total_seconds(),
                )
                self.versions[holder] = names.digest(files[CERTIFICATE_FILE])

    async def forget_other_nodes(self, nodes: set[str]) -> None:
        for live in (await self._owned.list(SECRETS)).values():
            node = live["metadata"]["labels"].get(names.NODE_LABEL)
            if node and node not in nodes and self._owned.is_mine(live):
                await self._owned.delete(SECRETS, live)
                self.versions.pop(pods.keys_of(node), None)
                self._checked.pop(pods.keys_of(node), None)


def _renewed(
    authority: Authority, files: dict[str, bytes], role: Role, name: str, valid_for: timedelta
) -> dict[str, bytes]:
    """The key is kept where it can be, since a daemon takes up a new certificate without a restart."""
    try:
        key, certificate = files[KEY_FILE], files[CERTIFICATE_FILE]
        current = files[AUTHORITY_FILE] == authority.certificate and lifetime(certificate) == valid_for
        if not current or until_renewal(certificate) <= timedelta():
            certificate = authority.certify(public_key(key), role, name, valid_for)
    except (KeyError, ValueError, AssertionError):
        return authority.credentials(role, name, valid_for)
    return {KEY_FILE: key, CERTIFICATE_FILE: certificate, AUTHORITY_FILE: authority.certificate}
