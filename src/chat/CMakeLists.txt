target_sources(bough PRIVATE chat.c)

# Tools and replies.
target_sources(bough PRIVATE builder.c dialect.c markup.c tools.c)
