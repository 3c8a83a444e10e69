target_sources(bough PRIVATE
  model.c
  model_vocab.c
  template.c
  vocab.c
  vocab_plain.c
  vocab_text.c
  vocab_wordpiece.c
  cells.c context.c context_memory.c
  cores.c
  fingerprint.c
  encoder.c
  encoder_types.c
  gguf_writer.c
  header.c
  kept.c
  peaks.c
  placement.c
  quant.c
  runtime.c
  setup.c

  swap.c swap_attention.c swap_check.c swap_matmul.c swap_output.c swap_rope.c swap_rows.c
  image.c image_file.c image_jpeg.c image_png.c vision.c vision_file.c
)
target_link_libraries(bough PRIVATE mtmd llama PkgConfig::png PkgConfig::jpeg PkgConfig::exif)
