# The CMLM at a size that one CPU core trains in minutes.
include: multi30k_small.yaml
arch: cmlm
back_translation: none
