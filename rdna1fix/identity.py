"""Define the names that the tool, its kernel module and its files share."""

VERSION = "0.1.0"

#: The `schema` of every JSON object that a command prints.
JSON_SCHEMA = 1

#: The DKMS package.
DKMS_PACKAGE = "rdna1fix"

#: The file name of the installed module. Once loaded it is `amdgpu`, like the stock one.
MODULE_FILE = "amdgpu_rdna1fix"

#: The names of our patches.
FINE_GRAINED_VRAM, QUEUE_SIZES = "fine-grained-vram", "queue-sizes"

#: Each patch has a module parameter, by which a module shows that it has that patch.
PATCH_PARAMETERS = {FINE_GRAINED_VRAM: "rdna1fix_fine_grain", QUEUE_SIZES: "rdna1fix_queue_sizes"}

#: What `/sys/module/amdgpu/version` contains while our module runs.
MODULE_VERSION_MARK = "rdna1fix"

#: Where `install` keeps its state, below the root.
SYSTEM_STATE = "var/lib/rdna1fix"


#: Root's programs are looked for here, never on the caller's PATH.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


#: Below the root: `install`'s private copies, each in a folder named for its kernel.
KEPT_SOURCES = f"{SYSTEM_STATE}/sources"
