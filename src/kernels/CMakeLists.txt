target_sources(bough PRIVATE kernels.c)
