"""The pipeline: analyse, plan fixes, re-check them."""
