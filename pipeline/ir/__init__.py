"""The data model: frozen, plain records that the other layers hand to each other."""
