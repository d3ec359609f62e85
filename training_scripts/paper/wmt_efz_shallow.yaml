# The baseline with one decoder layer on WMT-EFZ.
include: wmt_efz.yaml
model_config: ../../modeling/mat_wmt_shallow.json
back_translation: none
