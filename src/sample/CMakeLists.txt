target_sources(bough PRIVATE cutoff.c sampler.c settings.c softmax.c stream.c)
