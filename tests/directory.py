"""An LDAP server with one user, who exists nowhere else, and SSSD's settings for it."""

import shlex

UID, PROJECT_GID, PASSWORD = 5001, 6001, "carols-password"
ID = f"uid={UID}(carol) gid={UID}(carol) groups={UID}(carol),{PROJECT_GID}(project)"
_BASE = "dc=example,dc=test"
_SETTINGS = f"""
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
attributetype ( 1.3.6.1.4.1.24552.500.1.1.1.13 NAME 'sshPublicKey' SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
moduleload back_mdb
database mdb
suffix {_BASE}
directory /tmp/ldap
"""


def _group(name, gid):
    return f"dn: cn={name},{_BASE}\nobjectClass: posixGroup\ncn: {name}\ngidNumber: {gid}\nmemberUid: carol\n"


def server_script(public_key):
    """A shell script that becomes slapd."""
    entries = f"""dn: {_BASE}
objectClass: domain
dc: example

dn: uid=carol,{_BASE}
objectClass: account
objectClass: posixAccount
objectClass: extensibleObject
uid: carol
cn: Carol
uidNumber: {UID}
gidNumber: {UID}
homeDirectory: /home/carol
loginShell: /bin/bash
userPassword: {PASSWORD}
sshPublicKey: {public_key.strip()}

{_group("carol", UID)}
{_group("project", PROJECT_GID)}"""
    return f"""set -e; mkdir /tmp/ldap; cd /tmp/ldap; ulimit -n 1024
        echo {shlex.quote(_SETTINGS)} >settings
        echo {shlex.quote(entries)} | slapadd -f settings
        exec slapd -d 0 -f settings -h ldap://"""


def sssd_settings(host):
    """It is so patient that a paused server hangs every look-up that needs it."""
    return f"""[sssd]
services = nss, pam, ssh
domains = site
[domain/site]
id_provider = ldap
ldap_uri = ldap://{host}
ldap_search_base = {_BASE}
ldap_id_use_start_tls = false
ldap_auth_disable_tls_never_use_in_production = true
ldap_search_timeout = 300
ldap_opt_timeout = 300
"""
