target_sources(bough PRIVATE draft_lookup.c draft_model.c drafter.c)
