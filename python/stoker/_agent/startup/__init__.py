"""What runs before any library is hooked: the wait for torch, snapshots, and `stoker doctor`."""
