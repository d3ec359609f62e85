# SMART on WMT14 English to German. The published scores come from distilled data: run `hf-nat distill` first.
include: ../../tokenization/wmt14_en_de.yaml
model_config: ../../modeling/cmlm_wmt.json
directions: [en-de]
optimiser: adamw
schedule: inverse_sqrt
learning_rate: 5e-4
warmup_steps: 10000
adam_betas: [0.9, 0.999]
adam_epsilon: 1e-6
weight_decay: 0.01
max_grad_norm: 25
precision: fp16
batch_tokens: 8192  # 128,000 tokens in an update: on N GPUs, divide accumulation_steps by N.
accumulation_steps: 16
max_steps: 300000
validate_every: 5000
average_best: 5
back_translation: none
