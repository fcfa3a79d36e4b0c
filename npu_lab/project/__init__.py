"""Operator projects, Ascend C export and PyTorch integration."""
