# The baseline with one decoder layer on WMT-MANY.
include: wmt_many.yaml
model_config: ../../modeling/mat_wmt_shallow.json
back_translation: none
