# In place of Switch-GLAT: multilingual GLAT with back-translation. Train it on the output of `hf-nat distill`.
include: wmt_many.yaml
model_config: ../../modeling/glat_wmt.json
back_translation: random
