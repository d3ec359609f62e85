# The tutorial: numbers spelt out in three languages, from make_numbers.py.
model_config: ../modeling/tiny.json
learning_rate: 6e-3
batch_tokens: 512
max_steps: 600
round_steps: 25
validate_every: 150
