"""Find the names and home folders that must be kept out of anything that is shared."""

import os
from collections.abc import Mapping

from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree

_PEOPLE = range(1000, 60000)  # the other user ids are the system's


@frozen
class Personal:
    """The user names, host names and home folders of a machine."""

    users: frozenset[str] = frozenset()
    hosts: frozenset[str] = frozenset()
    homes: frozenset[str] = frozenset()


def accounts(tree: Tree) -> list[tuple[str, str, str]]:
    """Return the name, user id and home of each account in /etc/passwd."""
    lines = (line.split(":") for line in (tree.text("/etc/passwd") or "").splitlines())
    return [(fields[0], fields[2], fields[5]) for fields in lines if len(fields) == 7]


def probe_personal(tree: Tree, env: Mapping[str, str]) -> Personal:
    """Collect the personal names from the variables, /home, /etc/passwd and the host's name."""
    homes = {env.get("HOME", "").rstrip("/")}
    users = {env.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")}
    users |= set(tree.names("/home"))
    for name, uid, home in accounts(tree):
        if uid.isdecimal() and int(uid) in _PEOPLE:
            users.add(name)
            homes.add(home.rstrip("/"))
    hosts = {tree.word(path) or "" for path in ("/etc/hostname", "/proc/sys/kernel/hostname")}
    hosts |= {env.get("HOSTNAME", ""), os.uname().nodename}
    hosts |= {host.partition(".")[0] for host in hosts}
    return Personal(frozenset(users - {""}), frozenset(hosts - {""}), frozenset(homes - {""}))
