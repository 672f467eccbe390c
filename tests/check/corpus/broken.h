float twice(float x) { return 2 * y; }
