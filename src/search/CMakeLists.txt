target_sources(bough PRIVATE answer.c judge.c)
