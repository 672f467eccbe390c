"""A plan as a picture: SVG, dot and Mermaid."""
