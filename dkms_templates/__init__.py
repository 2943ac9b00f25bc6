"""What runs outside our own Python environment: under DKMS, in package hooks and at boot."""
