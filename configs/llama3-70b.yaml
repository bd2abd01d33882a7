# Llama 3 70B: the paper's shape and rate for this size. All else is as in `herder init --from llama3-405b`.

extends: llama3-405b

# engine:
#   parallel: {tensor: 8, pipeline: 4, data: 64, long_context: 16, interleave: 4} # Open: 2,048 GPUs.

# corpus: {inputs: [crawl/*.warc.gz]}

pretrain:
  model: {layers: 80, width: 8192, ffn: 28672, heads: 64, kv_heads: 8}
  optimizer: {peak_rate: 1.5e-4}

# posttrain:
#   dialogs: [dialogs.jsonl]
#   preferences: {files: [preferences.jsonl]}
