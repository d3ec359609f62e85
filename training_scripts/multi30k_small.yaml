# Multi30k at a size that one CPU core trains in minutes: 1.4M parameters.
include: multi30k.yaml
model_config: ../modeling/small.json
vocab_size: 4000
dropout: 0
learning_rate: 4e-3
batch_tokens: 2048
max_steps: 2500
