# The autoregressive baseline on WMT-EFZ.
include: wmt_efz.yaml
model_config: ../../modeling/mat_wmt.json
back_translation: none
