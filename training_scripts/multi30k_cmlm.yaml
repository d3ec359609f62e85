# A CMLM with SMART on Multi30k. Add `--objective masked` or `--objective glat` for the others.
include: multi30k.yaml
arch: cmlm
back_translation: none
