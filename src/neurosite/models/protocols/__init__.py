"""Optional methods of a model, each with a function that calls it or supplies the default.

Call the functions, such as `estimate_cost(model, ...)`, which accept any `Classifier`.
"""
