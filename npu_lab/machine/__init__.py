"""The shared machine model: chip specs, memory, number formats, traces and findings."""
