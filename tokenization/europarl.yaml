# Europarl's nine languages. The paper gives no size; this one is our choice.
vocab_size: 40000
vocab_pairs: 2000000
