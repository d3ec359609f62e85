# The autoregressive baseline on IWSLT.
include: iwslt.yaml
model_config: ../../modeling/mat_iwslt.json
back_translation: none
