# English, German, French and Czech image descriptions.
vocab_size: 8000
