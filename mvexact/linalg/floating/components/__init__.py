"""Sparse models in floats, one strongly connected component at a time.

`inverse` solves a policy's linear equations, and `optimum` the optimality equations. They share
the search for components and the elimination, and a component that is hard for `optimum` has its
policies solved by `inverse`. That keeps a policy's factors, for its other solves.
"""
