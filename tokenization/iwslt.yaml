# IWSLT 2017: English, Italian, Dutch and Romanian.
vocab_size: 19000
