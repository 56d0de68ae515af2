"""The logic of `status`, `explain`, `doctor`, `simulate` and `spend`.

They call the same steps as a tick, but take no lease and write nothing.
"""
