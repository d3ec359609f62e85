# M-DAT on Europarl: English with eight languages, which leaves 56 zero-shot directions.
include: [wmt_efd.yaml, ../../tokenization/europarl.yaml]
directions: [en-*, "*-en"]
