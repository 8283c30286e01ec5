"""The numerical core, which works on arrays alone: kernels, bases, the solvers and the quality measures.

In shapes, n counts rows, d features, L labels, m support rows (or features, for a linear model) and r the directions of
a basis.
"""
