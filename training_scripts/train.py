"""`accelerate launch training_scripts/train.py ...` takes the arguments of `hf-nat train`."""

import sys

from hf_nat.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
