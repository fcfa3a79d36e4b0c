"""The vector unit's instructions. Start reading at `elementwise.py`."""
