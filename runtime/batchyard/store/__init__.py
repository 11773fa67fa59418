"""The SQL store: its schema, migrations, and the term that fences dispatchers."""
