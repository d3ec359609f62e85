# M-DAT on WMT-EFD: English with French and German.
include: [common.yaml, ../../tokenization/wmt.yaml]
model_config: ../../modeling/mdat_wmt.json
directions: [en-fr, fr-en, en-de, de-en]
temperature: 3
batch_tokens: 8192  # 64,000 tokens in an update: on N GPUs, divide accumulation_steps by N.
accumulation_steps: 8
max_steps: 800000
validate_every: 5000
adam_betas: [0.9, 0.999]
weight_decay: 0.01
