"""Hooks `DataLoader`, whose fetches are the only time when anything is recorded."""
