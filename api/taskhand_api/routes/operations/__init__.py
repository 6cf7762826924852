"""The routes for those who operate a fleet."""
