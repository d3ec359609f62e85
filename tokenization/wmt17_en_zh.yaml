# WMT17 English-Chinese, for SMART: one vocabulary, where the paper has one for each language.
vocab_size: 60000
vocab_pairs: 2000000
