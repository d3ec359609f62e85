# M-DAT on IWSLT 2017: English with Italian, Dutch and Romanian.
include: [common.yaml, ../../tokenization/iwslt.yaml]
model_config: ../../modeling/mdat_iwslt.json
directions: [en-it, it-en, en-nl, nl-en, en-ro, ro-en]
batch_tokens: 4096  # For each GPU. The paper does not say how many it used.
max_steps: 100000
validate_every: 2000
adam_betas: [0.9, 0.98]
weight_decay: 1e-4
