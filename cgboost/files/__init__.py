"""The format of model files and pickles. docs/file-format.md defines it, and it never breaks."""
