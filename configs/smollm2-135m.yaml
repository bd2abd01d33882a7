# Six rounds that teach the base SmolLM2-135M to follow instructions, on two cores. See docs/smollm2.md.

posttrain:
  model: HuggingFaceTB/SmolLM2-135M
  rounds: 6
  # Short answers in many forms, none of which was asked for.
  dialogs: [example://answers]
  # "What is a harp? Put your answer in double quotes."
  prompts: [example://instructions]
  # IFEval's checks label the pairs and score held-out prompts. With `sampling.gate` they would also filter samples.
  rule: instructions
  control: true
  preferences: {per_round: 128, k: 3, max_new_tokens: 32}
  reward: {learning_rate: 1.5e-4, batch_size: 8}
  sampling: {k: 10, prompts_per_round: 64, max_new_tokens: 32}
  sft: {learning_rate: 3e-4, batch_size: 12}
  dpo: {learning_rate: 3e-5, batch_size: 8}
  evaluation: {prompts: 100, max_new_tokens: 40}
