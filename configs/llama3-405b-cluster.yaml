# Llama 3 405B on the paper's 16,384 GPUs. All else is as in `herder init --from llama3-405b`.

extends: llama3-405b

engine:
  # The embedding and the head each count as a layer, so each of the 128 stages has one.
  parallel: {tensor: 8, context: 1, pipeline: 16, data: 128, long_context: 16, interleave: 8}
