target_sources(bough PRIVATE sentences.c stops.c tracker.c)
