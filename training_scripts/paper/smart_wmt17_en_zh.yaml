# SMART on WMT17 English to Chinese, likewise from distilled data.
include: [smart_wmt14_en_de.yaml, ../../tokenization/wmt17_en_zh.yaml]
directions: [en-zh]
