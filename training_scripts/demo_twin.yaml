# The demo's autoregressive twin, which the benchmarks run in CTranslate2 and in Transformers.
include: demo.yaml
model_config: ../modeling/demo_twin.json
back_translation: none
max_steps: 7351  # As many as the benchmarked twin had. Raise it to the demo's to compare quality.
