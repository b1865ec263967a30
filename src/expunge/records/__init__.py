"""What expunge stores: the report, its rates and images, and the format numbers."""
