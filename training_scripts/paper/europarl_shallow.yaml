# The baseline with one decoder layer on Europarl.
include: europarl.yaml
model_config: ../../modeling/mat_wmt_shallow.json
back_translation: none
