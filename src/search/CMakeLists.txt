target_sources(bough PRIVATE judge.c)
