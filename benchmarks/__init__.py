"""The asv suite, and the scripts that compare cgboost with its peers."""
