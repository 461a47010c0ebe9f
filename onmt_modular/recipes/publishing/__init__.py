"""Publishing to a zoo, and checking and removing its entries."""
