"""ncnn, through pnnx."""
