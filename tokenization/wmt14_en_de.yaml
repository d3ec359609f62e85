# WMT14 English-German, for SMART.
vocab_size: 32768
vocab_pairs: 2000000
