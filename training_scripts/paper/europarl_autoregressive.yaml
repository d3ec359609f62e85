# The autoregressive baseline on Europarl.
include: europarl.yaml
model_config: ../../modeling/mat_wmt.json
back_translation: none
