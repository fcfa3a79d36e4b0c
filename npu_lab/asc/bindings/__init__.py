"""pyasc's instructions. Each function validates its arguments and passes them to `npu_lab.isa`."""
