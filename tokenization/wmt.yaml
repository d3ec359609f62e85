# WMT-EFD and WMT-EFZ.
vocab_size: 85000
vocab_pairs: 2000000
