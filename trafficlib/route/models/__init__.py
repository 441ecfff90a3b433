"""The models of a taxi's next junctions, and the search that they share."""
