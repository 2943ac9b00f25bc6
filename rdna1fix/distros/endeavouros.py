"""Define the commands of EndeavourOS and Garuda."""

from rdna1fix.distros.arch import Arch


class EndeavourOs(Arch):
    """These use Arch's packages, but dracut in place of mkinitcpio."""

    ids = ("endeavouros", "garuda")
    rebuild_initramfs = ("sudo dracut-rebuild",)


FAMILY = EndeavourOs()
