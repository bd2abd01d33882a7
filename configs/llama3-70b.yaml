# Llama 3 70B: the paper's shape and rate for this size. All else is as in `herder init --from llama3-405b`.

extends: llama3-405b

# corpus: {inputs: [crawl/*.warc.gz]}

pretrain:
  model: {layers: 80, width: 8192, ffn: 28672, heads: 64, kv_heads: 8}
  optimizer: {peak_rate: 1.5e-4}

# posttrain:
#   dialogs: [dialogs.jsonl]
#   preferences: {files: [preferences.jsonl]}
