target_sources(bough PRIVATE chat.c)
