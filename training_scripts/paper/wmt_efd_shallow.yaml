# The baseline with one decoder layer on WMT-EFD.
include: wmt_efd.yaml
model_config: ../../modeling/mat_wmt_shallow.json
back_translation: none
