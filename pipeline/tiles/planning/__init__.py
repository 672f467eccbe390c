"""From a graph that does not fit to stages that do. Nothing here needs a device."""
