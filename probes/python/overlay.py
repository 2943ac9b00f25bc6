"""Work out how a shared PyTorch is laid over the packages of an environment.

The hook runs a copy of this file at each start of a linked Python. So it is written for Python 3.8,
and imports almost nothing. A shared PyTorch, which we call a build, has these in its folder:

    layout          the packages that it has, and the versions of others that they need
    first/torch/    links to PyTorch's own packages, which come before the owner's
    first/NAME/     links to one dependency, which comes first if the owner's version does not fit
    seen/           what was worked out for each environment, until its packages change

All else in the build comes after the owner's packages.
"""

from __future__ import annotations

import os

VERSION = "1"
#: What belongs to one PyTorch, though no library of it says so.
_TRITONS = ("triton", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm")
#: These are compiled for one PyTorch, also where their record lists no library.
_ALWAYS_COMPILED = ("xformers", "flash-attn")
#: No program imports these, and they are gigabytes.
_NOT_SEARCHED = ("nvidia-", "cuda-", "rocm-sdk-", "amd-torch")
_NEEDS_TORCH = b"\0libc10.so\0"


def text_of(kind: str, rows: list[list[str]]) -> str:
    """Return a table as lines of ASCII with tabs between fields. JSON is slow to import."""
    lines = [[f"rdna1fix-{kind}", VERSION], *rows]
    return "".join("\t".join(escaped(field) for field in line) + "\n" for line in lines)


def escaped(field: str) -> str:
    """Return a field as ASCII, with no tab or line break in it."""
    return field.encode("unicode_escape").decode()


def unescaped(field: str) -> str:
    """Undo `escaped`."""
    if "\\" in field:
        return field.encode().decode("unicode_escape")
    return field


def read_rows(kind: str, path: str) -> list[list[str]]:
    """Read the rows that `text_of` wrote. Raise OSError or ValueError if that fails."""
    with open(path, encoding="utf-8") as file:
        rows = [
            [unescaped(field) for field in line.split("\t")] for line in file.read().splitlines()
        ]
    if rows[:1] != [[f"rdna1fix-{kind}", VERSION]]:
        raise ValueError(f"{path} is damaged, or is from a newer rdna1fix")
    return rows[1:]


def values_of(rows: list[list[str]], key: str) -> list[str]:
    """Return the second field of each row whose first field is `key`."""
    return [row[1] for row in rows if row[0] == key]


def _numbers(version: str) -> list[int]:
    """Return the leading numbers of a version: 1, 14 and 0 for `1.14.0rc1`."""
    numbers = []
    for part in version.split("."):
        digits = part[: len(part) - len(part.lstrip("0123456789"))]
        if digits:
            numbers.append(int(digits))
        if digits != part:
            break
    return numbers


def fits(version: str, operator: str, limit: str) -> bool:
    """Return whether a version meets one condition, such as `>=` `1.13.3`, by numbers alone."""
    theirs, wanted = _numbers(version), _numbers(limit)
    length = max(len(theirs), len(wanted))
    if limit.endswith("*"):
        length = len(wanted)
    zeros = [0] * length
    theirs = (theirs + zeros)[:length]
    wanted = (wanted + zeros)[:length]
    if theirs == wanted:
        return operator in ("==", "===", "<=", ">=", "~=")
    if theirs > wanted:
        return operator in ("!=", ">", ">=", "~=")
    return operator in ("!=", "<", "<=")


def records_in(sites: list[str]) -> list[tuple[str, str, str]]:
    """Return each installed package's name, its version, and the folder of its record."""
    found = []
    for site in filter(os.path.isdir, sites):
        for entry in sorted(os.listdir(site)):
            stem, _, kind = entry.rpartition(".")
            if kind in ("dist-info", "egg-info"):
                name, has_version, rest = stem.partition("-")
                version = rest.partition("-")[0] if has_version else "0"
                name = name.lower().replace("_", "-").replace(".", "-")
                found.append((name, version, os.path.join(site, entry)))
    return found


def folders_first(build: str, layout: list[list[str]], sites: list[str]) -> list[str]:
    """Return the build's folders that come before the owner's packages.

    They are PyTorch's own, and each dependency of which the owner has a version that does not fit.
    """
    versions = {name: version for name, version, _ in reversed(records_in(sites))}
    needs = [row[1:] for row in layout if row[0] == "needs"]
    unfit = [
        name for name, *limit in needs if name in versions and not fits(versions[name], *limit)
    ]
    return [os.path.join(build, "first", name) for name in dict.fromkeys(["torch", *unfit])]


def _files_of(record: str) -> list[str]:
    try:
        with open(os.path.join(record, "RECORD"), encoding="utf-8", errors="replace") as file:
            return [line.rsplit(",", 2)[0] for line in file.read().splitlines()]
    except OSError:
        return []


def _is_for_another_torch(library: str, build: str) -> bool:
    """Return whether a library needs PyTorch and was not compiled against this build.

    One that was compiled against it contains the build's path, from PyTorch's header files.
    """
    import mmap  # Most starts of the owner's Python do not get here.

    try:
        with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            is_for_ours = build and data.find(os.fsencode(build + os.sep)) >= 0
            return not is_for_ours and data.find(_NEEDS_TORCH) >= 0
    except (OSError, ValueError):
        return False


def modules_to_hide(name: str, record: str, build: str = "") -> list[str]:
    """Return all modules of a package if it was made for another PyTorch, and else none."""
    if name.startswith(_NOT_SEARCHED):
        return []
    files, site = _files_of(record), os.path.dirname(record)
    libraries = [os.path.join(site, file) for file in files if file.endswith(".so")]
    is_known = name in _TRITONS or (name in _ALWAYS_COMPILED and not libraries)
    if not (is_known or any(_is_for_another_torch(one, build) for one in libraries)):
        return []
    tops = [file.partition("/")[0] for file in files if file.endswith((".py", ".so"))]
    modules = {top.partition(".")[0] for top in tops if not top.endswith(".libs")}
    return sorted(filter(str.isidentifier, modules)) or [name.replace("-", "_")]


def _work_out(build: str, sites: list[str], earlier: list[list[str]]) -> list[list[str]]:
    layout = read_rows("layout", os.path.join(build, "layout"))
    rows = [row for row in layout if row[0] in ("python", "last")]
    rows += [["first", folder] for folder in folders_first(build, layout, sites)]
    known = {(row[2], row[3]): row[4:] for row in earlier if row[0] == "package"}
    provided = set(values_of(layout, "module"))
    for name, _, record in records_in(sites):
        if name not in values_of(layout, "has"):
            stamp = str(os.stat(record).st_mtime_ns)
            hidden = known.get((record, stamp))
            if hidden is None:
                hidden = [
                    one for one in modules_to_hide(name, record, build) if one not in provided
                ]
            rows.append(["package", name, record, stamp, *hidden])
    return rows


def arrangement(build: str, sites: list[str]) -> tuple[list[list[str]], list[str]]:
    """Return how the build is laid over these sites, and the packages that are newly hidden.

    The rows begin with `python`, `first`, `last` or `package`. A `package` row has a name, two
    fields for the cache, and then the modules to hide.
    """
    sites = [site for site in sites if os.path.isdir(site)]
    stamp = ["stamp", *(f"{site} {os.stat(site).st_mtime_ns}" for site in sites)]
    inodes = "-".join(str(os.stat(site).st_ino) for site in sites)
    cache = os.path.join(build, "seen", inodes or "0")
    try:
        earlier = read_rows("seen", cache)
    except (OSError, ValueError):
        earlier = []
    if stamp in earlier:
        return earlier, []
    rows = _work_out(build, sites, earlier)
    try:
        with open(f"{cache}.{os.getpid()}", "w") as file:
            file.write(text_of("seen", [*rows, stamp]))
        os.replace(file.name, cache)
    except OSError:  # Without the cache, the next start is only slower.
        return rows, []
    return rows, [name for name in hidden_in(rows) if earlier and name not in hidden_in(earlier)]


def hidden_in(rows: list[list[str]]) -> dict[str, list[str]]:
    """Return the modules to hide, by the names of their packages."""
    return {row[1]: row[4:] for row in rows if row[0] == "package" and row[4:]}
