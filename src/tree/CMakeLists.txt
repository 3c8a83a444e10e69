target_sources(bough PRIVATE
  biases.c branch.c choices.c constrain.c costs.c decode.c forced.c generate.c history.c jump.c logits.c mask.c park.c
  passes.c pick.c priors.c read.c restore.c reuse.c rewind.c rows.c runs.c scoring.c sequences.c slots.c state.c
  store.c stream.c text.c tracks.c tree.c waves.c
)
