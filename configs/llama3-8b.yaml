# Llama 3 8B: the paper's shape and rate for this size. All else is as in `herder init --from llama3-405b`.

extends: llama3-405b

# engine:
#   parallel: {data: 256, long_context: 16} # Open: 256 GPUs.

# corpus: {inputs: [crawl/*.warc.gz]}

pretrain:
  model: {layers: 32, width: 4096, ffn: 14336, heads: 32, kv_heads: 8}
  optimizer: {peak_rate: 3e-4}

# posttrain:
#   dialogs: [dialogs.jsonl]
#   preferences: {files: [preferences.jsonl]}
