"""TFLite Micro: a custom int8 HardSwish in the real interpreter."""

from cookbook.micro.single_op import hard_swish

__all__ = ["hard_swish"]
