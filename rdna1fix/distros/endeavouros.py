"""EndeavourOS and Garuda: Arch's packages, with dracut in place of mkinitcpio."""

from rdna1fix.distros.arch import Arch


class EndeavourOs(Arch):
    ids = ("endeavouros", "garuda")
    rebuild_initramfs = ("sudo dracut-rebuild",)


FAMILY = EndeavourOs()
