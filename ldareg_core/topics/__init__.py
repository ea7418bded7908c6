"""Topics: fitting, importing, inference and quality."""
