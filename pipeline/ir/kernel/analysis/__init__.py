"""What a kernel's code shows. Each analysis takes a module, read or generated, and looks into opaque nodes."""
