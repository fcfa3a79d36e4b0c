"""Text utilities: translation, decoding, units, wrapping and panels. None depends on the chip."""
