"""One module for each lesson. Every `Exercise` in it is found without being listed anywhere."""
