# WMT-MANY.
vocab_size: 95000
vocab_pairs: 2000000
