target_sources(bough PRIVATE chat.c messages.c shape.c template.c)

# Tools and replies.
target_sources(bough PRIVATE builder.c dialect.c markup.c reply.c reply_form.c reply_grammar.c
                             reply_steps.c tools.c tools_adapt.c)
