__version__ = "0.2.0"
# The last release to change what the same data and settings compute. Connectomes and folds that
# were stored since then are still valid.
COMPUTES_AS = "0.1.0"
