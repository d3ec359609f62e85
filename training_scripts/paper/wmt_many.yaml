# M-DAT on WMT-MANY: English with German, French, Romanian, Russian and Chinese.
include: [wmt_efd.yaml, ../../tokenization/wmt_many.yaml]
directions: [en-de, de-en, en-fr, fr-en, en-ro, ro-en, en-ru, ru-en, en-zh, zh-en]
