# The autoregressive baseline on WMT-EFD.
include: wmt_efd.yaml
model_config: ../../modeling/mat_wmt.json
back_translation: none
