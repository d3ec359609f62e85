# Multi30k, English with German, French and Czech, so that the six directions among those three are zero-shot.
include: ../tokenization/multi30k.yaml
model_config: ../modeling/default.json
directions: [en-*, "*-en"]
dropout: 0.25
max_steps: 3500
