"""One module for each exercise, named after it. Its last function is the host function.

A solution in Ascend C also has a `.cpp` file of the same name, which the module loads.
"""
