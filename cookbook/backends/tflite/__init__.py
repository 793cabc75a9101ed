"""TFLite (LiteRT), through litert-torch."""
