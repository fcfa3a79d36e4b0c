"""The two languages of an operator project, pyasc and Ascend C, behind one `Backend` protocol."""
