# The whole Llama 3 recipe in miniature: no download, and a few minutes on two cores.
# Paths are relative to this file. `herder plan` checks it, and docs/settings.md lists every setting.

# Beam's workers, even for so small a crawl.
engine: {runner: DaskRunner}

corpus:
  # WARC, WET, HTML, JSONL, Parquet and more. This one is made from Python's own documentation and library.
  inputs: [example://crawl]
  # Language, URL, MinHash and line dedup, the paper's heuristics and the quality score run with their defaults.
  # Its almanac pages are lists of words, which Gopher's rules would drop.
  heuristics: {gopher: null}

tokenizer:
  vocabulary: 1520
  special_tokens: 16

mix:
  weights: {general: 0.47, math: 0.15, code: 0.35, multilingual: 0.03}
  annealing: {general: 0.5, math: 0.25, code: 0.25}
  max_epochs: 8
  validation: 0.08

pretrain:
  model: {layers: 2, width: 64, ffn: 192, heads: 4, kv_heads: 2}
  optimizer: {peak_rate: 5e-3, warmup_steps: 100}
  initial:
    tokens: 400K
    ramp:
      - {after: 0, batch_tokens: 512, length: 32}
      - {after: 280K, batch_tokens: 1024, length: 128}
  # So small a model finds no needles, so its gate looks only at the loss.
  long_context: {tokens: 40K, lengths: [256, 512], rope_factor: 4, gate: {checks: 1, needle_accuracy: 0}}
  annealing: {tokens: 30K}

posttrain:
  rounds: 6
  # "Name three fruits." The seed dialogs never ask for a number, so only preferences can teach the model to count.
  dialogs: [example://dialogs]
  prompts: [example://prompts]
  # The rule chooses between two answers, and scores held-out prompts. It never picks or filters a sample.
  # Yours would be `rules.py:name`. For labelled pairs instead, set preferences.files.
  rule: herder.core.example.task:score
  control: true
  preferences: {per_round: 800, temperature: 0.8, max_new_tokens: 26}
  reward: {learning_rate: 3e-3, steps: 100, batch_size: 16}
  sampling: {k: 10, prompts_per_round: 80, max_new_tokens: 26}
  sft: {learning_rate: 4e-3, steps: 130, batch_size: 16}
  dpo: {learning_rate: 1e-4, batch_size: 16}
  evaluation: {prompts: 200, max_new_tokens: 26}
