"""The errors of the estimators, computed exactly and with no sampling."""
