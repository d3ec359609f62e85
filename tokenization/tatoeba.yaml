# The demo and its twin: English, German, French, Spanish and Dutch.
vocab_size: 10000
