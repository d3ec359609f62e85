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
ngram_pruning: [1, 6]  # Under 6 MB for the five languages
store_float16: true  # 19 MB
credit: >-
  Sentences by the contributors of Tatoeba (https://tatoeba.org), through https://www.manythings.org/anki, licensed
  under CC BY 2.0 FR (https://creativecommons.org/licenses/by/2.0/fr/). Cleaned, de-duplicated and split.
