# The demo, on Tatoeba. Name the Dutch file twice in --data, since it is a third the size of the others.
include: ../tokenization/tatoeba.yaml
model_config: ../modeling/default.json
augment_names: true
emoji_share: 0.01
joined_share: 0.06
dropout: 0.1
learning_rate: 2.5e-3
batch_tokens: 16384
max_steps: 12000
back_translation_start: 0.15
