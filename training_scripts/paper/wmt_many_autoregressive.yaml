# The autoregressive baseline on WMT-MANY.
include: wmt_many.yaml
model_config: ../../modeling/mat_wmt.json
back_translation: none
