"Subject: drm/amdkfd: offer fine-grained VRAM on listed RDNA1 cards\n\n--- a/amd/amdgpu/amdgpu_drv.c\n\
  +++ b/amd/amdgpu/amdgpu_drv.c\n@@ -3,4 +3,4 @@\n \n MODULE_ALIAS(\"pci:v00001002d0000731Fsv*sd*bc*sc*i*\"\
  );\n MODULE_LICENSE(\"GPL\");\n-MODULE_VERSION(AMDGPU_VERSION);\n+MODULE_VERSION(AMDGPU_VERSION\
  \ \"+0.1.0-rdna1fix\");\n--- a/amd/amdkfd/kfd_topology.c\n+++ b/amd/amdkfd/kfd_topology.c\n\
  @@ -17,8 +17,39 @@\n {\n }\n \n+static bool rdna1fix_fine_grain;\n+module_param(rdna1fix_fine_grain,\
  \ bool, 0444);\n+MODULE_PARM_DESC(rdna1fix_fine_grain,\n+\t\t \"Offer fine-grained VRAM on\
  \ listed RDNA1 cards (experimental; default: off)\");\n+\n+/*\n+ * ROCm's runtime offers a\
  \ fine-grained VRAM pool on a node that has a hive id.\n+ * Only the published property changes,\
  \ never the driver's own hive id. The PCI\n+ * address makes it unique: user space takes equal\
  \ ids for an XGMI link.\n+ */\n+static void rdna1fix_offer_fine_grain(struct kfd_node_properties\
  \ *props)\n+{\n+\tif (!rdna1fix_fine_grain || props->hive_id || props->num_sdma_xgmi_engines)\n\
  +\t\treturn;\n+\n+\tswitch (props->device_id) {\n+\tcase 0x731F:\n+\t\tbreak;\n+\tdefault:\n\
  +\t\treturn;\n+\t}\n+\n+\tprops->hive_id = 0x5244ULL << 48 | (u64)props->domain << 16 |\n\
  +\t\t\t (props->location_id & 0xffff);\n+\tpr_info(\"rdna1fix: %04x:%02x:%02x.%x [%04x] has\
  \ hive id 0x%llx for fine-grained VRAM\\n\",\n+\t\tprops->domain, PCI_BUS_NUM(props->location_id),\n\
  +\t\tPCI_SLOT(props->location_id), PCI_FUNC(props->location_id),\n+\t\tprops->device_id, props->hive_id);\n\
  +}\n+\n int kfd_topology_add_device(struct made_up_node *dev)\n {\n \tkfd_fill_iolink_non_crat_info(dev);\n\
  +\trdna1fix_offer_fine_grain(&dev->node_props);\n \treturn amdkcl_help();\n }\n"
