"""INT8 quantization and the gate that it must pass."""
