target_sources(bough PRIVATE embed.c inputs.c packing.c)
