"""The ways of fitting one chain of topics."""
