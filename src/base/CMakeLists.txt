target_sources(bough PRIVATE alloc.c error.c sized.c utf8.c)
