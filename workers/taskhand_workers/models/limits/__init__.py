"""Rate limits across the fleet."""
