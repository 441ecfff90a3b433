"""The road network: reading OpenStreetMap, and searching the roads."""
