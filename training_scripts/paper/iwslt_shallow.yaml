# The baseline with one decoder layer on IWSLT.
include: iwslt.yaml
model_config: ../../modeling/mat_iwslt_shallow.json
back_translation: none
