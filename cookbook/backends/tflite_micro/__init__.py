"""TFLite Micro on the host. `toolchain/micro.py` makes its graphs."""
