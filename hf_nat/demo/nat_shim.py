from hf_nat import DatConfig, DatForConditionalGeneration  # noqa: F401
