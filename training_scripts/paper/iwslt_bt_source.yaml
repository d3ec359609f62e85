# The paper's ablation on IWSLT: back-translation into the source language.
include: iwslt.yaml
back_translation: source
