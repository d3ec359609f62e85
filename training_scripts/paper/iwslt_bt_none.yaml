# The paper's ablation on IWSLT: no back-translation.
include: iwslt.yaml
back_translation: none
