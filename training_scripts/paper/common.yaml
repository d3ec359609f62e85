# What the M-DAT paper's experiments share. The other files here include it.
optimiser: adamw
schedule: inverse_sqrt
learning_rate: 5e-4
warmup_steps: 10000
max_grad_norm: 0.1
precision: fp16
average_best: 5

# Pairs with a length ratio of 2 or more, or a side of 5 pieces or fewer, are dropped.
max_length_ratio: 1.999
length_slack: 0
min_pieces: 6

# The paper does not say when back-translation starts.
back_translation: pivot
back_translation_every: batch
back_translation_share: 1
back_translation_weight: 0.5
back_translation_start: 0.25
