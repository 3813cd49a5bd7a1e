"""The compiled solver. It sees standardized columns and plain arrays, never names or units."""
