"""Read the GPUs: on the PCI bus, in KFD's topology, and as device nodes."""
