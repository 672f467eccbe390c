"""Speed, as ratios to peers that run beside the product and must give the same results."""
