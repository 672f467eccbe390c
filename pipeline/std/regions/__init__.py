"""Steps that find regions and their edges: maxima, holes, borders and boundaries."""
