"""The names by which the tool, its kernel module and its files know each other."""

VERSION = "0.1.0"

#: The `schema` of every JSON object that a command prints.
JSON_SCHEMA = 1

#: The DKMS package.
DKMS_PACKAGE = "rdna1fix"

#: The file name of the installed module. Once loaded it is `amdgpu`, like the stock one.
MODULE_FILE = "amdgpu_rdna1fix"

#: The module parameter that turns the patch on.
MODULE_PARAMETER = "rdna1fix_fine_grain"

#: What `/sys/module/amdgpu/version` contains while our module runs.
MODULE_VERSION_MARK = "rdna1fix"

#: Where `install` keeps its state, below the root.
SYSTEM_STATE = "var/lib/rdna1fix"
