target_sources(bough PRIVATE
  branch.c decode.c history.c pick.c read.c rows.c runs.c sequences.c slots.c tree.c
)
