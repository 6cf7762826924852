"""Tenants, their monthly totals and their secrets."""
