# The residual baseline on Europarl.
include: europarl.yaml
model_config: ../../modeling/mat_wmt_residual.json
back_translation: none
