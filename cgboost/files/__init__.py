"""The format of model files and pickles. docs/model-files.md defines it, and it never breaks."""
