"""What each column holds, and how its values become numbers."""
