"""SHAP values of rows."""
