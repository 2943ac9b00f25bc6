|
  # Written by rdna1fix 0.1.0.
  PACKAGE_NAME="rdna1fix"
  PACKAGE_VERSION="0.1.0"

  # Under its own file name, the module never displaces the stock one.
  BUILT_MODULE_NAME[0]="amdgpu"
  DEST_MODULE_NAME[0]="amdgpu_rdna1fix"
  DEST_MODULE_LOCATION[0]="/updates/dkms"
  STRIP[0]="yes"
  NO_WEAK_MODULES="yes"

  # It finds the exact source of that kernel, fits the series and checks the result.
  MAKE[0]="sh ./build.sh build $kernelver --headers $kernel_source_dir"

  # DKMS is not asked to build for new kernels: a failure there would fail their update.
