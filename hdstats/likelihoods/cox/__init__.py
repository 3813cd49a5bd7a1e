"""Cox regression, with and without frailties."""
