"""Rating tables of an additive model."""
