# M-DAT on WMT-EFZ: English with French and Chinese.
include: wmt_efd.yaml
directions: [en-fr, fr-en, en-zh, zh-en]
