"""The array of paired products, which runs dense convolutions directly or as Winograd, and its drain."""
