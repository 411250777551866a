"""One package for each analysis: its specification, its run and its report sections."""
