# A crawl, dialogs and labelled preferences of your own, through every stage. Paths are relative to this file.

corpus:
  inputs: [crawl]
  language: {keep: [en, de]}

tokenizer: {vocabulary: 4080, special_tokens: 16}

mix:
  weights: {general: 0.8, multilingual: 0.12, code: 0.08}
  annealing: {general: 0.85, code: 0.15}

pretrain:
  model: {layers: 2, width: 128, ffn: 384, heads: 4, kv_heads: 2}
  optimizer: {peak_rate: 3e-3}
  initial:
    tokens: 2M
    ramp: [{batch_tokens: 2048, length: 256}]
  long_context: {tokens: 100K, lengths: [512, 1024]}
  annealing: {tokens: 100K}

posttrain:
  dialogs: [data/dialogs/dolly.jsonl.gz, data/dialogs/alpaca.json.gz]
  preferences:
    files: [data/preferences/train.jsonl.gz, data/preferences/edited.jsonl.gz]
    validation: [data/preferences/valid.jsonl.gz]
    per_round: 300
  reward: {batch_size: 16}
  sampling: {k: 10, prompts_per_round: 100, max_new_tokens: 96}
  sft: {steps: 150, batch_size: 16}
  dpo: {batch_size: 16}
  evaluation: {prompts: 100, max_new_tokens: 96, temperature: 0.7}
