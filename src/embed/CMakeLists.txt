target_sources(bough PRIVATE embed.c inputs.c passes.c)
