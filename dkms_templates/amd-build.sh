#!/bin/bash
# Build a private copy of AMD's amdgpu-dkms tree as DKMS would, by that tree's own dkms.conf.
# Usage: amd-build.sh TREE KERNEL HEADERS, with the copy in TREE/amdgpu/private/build.
dkms_tree=$1 kernelver=$2 kernel_source_dir=$3
module=amdgpu module_version=private source_tree=$1 arch=$(uname -m)
cd "$dkms_tree/$module/$module_version/build" || exit
. ./dkms.conf
if [[ ${PRE_BUILD:-} ]]; then
    ./$PRE_BUILD || exit
fi
export MAKEFLAGS="-j$(nproc)"
eval "${MAKE[0]:-make -C $kernel_source_dir M=$PWD}"
