# The paper's ablation on IWSLT: back-translation into a random language, with no pivot.
include: iwslt.yaml
back_translation: random
