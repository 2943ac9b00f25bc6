"""An earlier release, from git's history, on a disk that a guest can take for the project's."""

import shutil

from tests.lab.parts import REPO
from tests.vm import image
from tests.vm.base import run

COMMITS = ("ffc9bed", "3a3aa62")


def project_disk(commit, suite, folder):
    image.project_disk(suite, folder).unlink()
    files = folder / "project"
    shutil.rmtree(files / "rdna1fix")
    run("sh", "-ec", 'git -C "$0" archive "$1" | tar -x -C "$2"', REPO, commit, folder)
    shutil.copytree(folder / "rdna1fix", files / "rdna1fix")
    script = 'mount --bind "$0" "$1/opt"; chroot "$1" python3 -m compileall -q /opt/rdna1fix'
    run("unshare", "--mount", "sh", "-ec", script, files, image.base_root(suite))
    run("mkfs.ext4", "-q", "-d", files, folder / "released.img", "64M")
    return folder / "released.img"
