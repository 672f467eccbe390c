"""Programs: building them, and what the device's compiler says of them."""
