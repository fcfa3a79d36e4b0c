"""pyasc's import paths for `Struct` and `KnownTypes`."""
