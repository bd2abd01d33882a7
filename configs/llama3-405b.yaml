# Llama 3 405B, with the values of "The Llama 3 Herd of Models" (arXiv 2407.21783).
# "Open" marks a choice that the paper leaves unsaid. Give it your data, then check it with `herder plan`.
# The preset llama3-405b-cluster adds the paper's degrees of parallelism.

corpus:
  # inputs: [crawl/*.warc.gz]
  extraction: {alt_text: true}
  language:
    model: https://dl.fbaipublicfiles.com/fasttext/supervised-models/lid.176.bin
  dedup:
    url: true
    minhash: {shingle: 5, bands: 14, rows: 8} # Open: FineWeb's.
    lines: {max_repeats: 6, bucket_documents: 30M}
  # The paper's classifiers are not published. `herder classifier label` and `train` make your own.
  # code: {model: classifiers/code}
  # math: {model: classifiers/math}
  # topic: {model: classifiers/topic} # Then mix.topic_caps can thin the commonest topics.
  # quality: {model: classifiers/distilroberta, top: 0.3, cascade: {model: classifiers/fasttext, top: 0.6}}
  # decontamination: {benchmarks: [benchmarks/*-test.jsonl], training_sets: [benchmarks/*-train.jsonl], ngram: 8}

tokenizer:
  vocabulary: 128000
  special_tokens: 256

mix:
  weights: {general: 0.50, math: 0.25, code: 0.17, multilingual: 0.08}
  annealing: # Open: maths and code upsampled, and the best of the prose.
    general quality=high|unscored: 0.30
    math quality=high|medium|unscored: 0.37
    code: 0.28
    multilingual: 0.05

pretrain:
  model: {layers: 126, width: 16384, ffn: 53248, heads: 128, kv_heads: 8, rope_theta: 500000}
  optimizer: {peak_rate: 8e-5, warmup_steps: 8000, decay_steps: 1.2M, final_rate: 0.01}
  initial:
    tokens: 14.8T # With long context, 15.6T.
    ramp:
      - {after: 0, batch_tokens: 4M, length: 4096}
      - {after: 252M, batch_tokens: 8M, length: 8192}
      - {after: 2.87T, batch_tokens: 16M, length: 8192}
  long_context:
    tokens: 800B
    lengths: [16384, 32768, 49152, 65536, 98304, 131072] # Open: the lengths between 8K and 128K.
    rope_factor: 8
    rope_low: 1
    rope_high: 4
    gate: {loss_tolerance: 0.01, needle_accuracy: 1, needles: 100} # Open: how near counts as recovered.
  annealing: {tokens: 40M}

posttrain:
  rounds: 6
  # dialogs: [dialogs.jsonl]
  # preferences: {files: [preferences.jsonl]}
  reward: {min_strength: better}
  sampling: {k: 30} # The paper takes 10 to 30.
  sft: {learning_rate: 1e-5}
  dpo: {learning_rate: 1e-5, beta: 0.1, nll_weight: 0.2, mask_formatting: true, min_strength: better}
