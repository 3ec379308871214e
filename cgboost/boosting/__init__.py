"""The boosting loop, its step rules, sampling and stopping."""
