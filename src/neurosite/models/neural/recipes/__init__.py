"""The training stages of each family of networks."""
