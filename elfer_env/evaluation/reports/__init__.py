"""Reports for a paper: the first protocol, and the tracks of the second."""
