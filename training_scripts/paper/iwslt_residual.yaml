# The residual baseline on IWSLT.
include: iwslt.yaml
model_config: ../../modeling/mat_iwslt_residual.json
back_translation: none
