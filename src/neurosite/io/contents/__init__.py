"""Infer the orientation, the regions and the scale of a view's arrays."""
