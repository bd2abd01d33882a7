"""Dialogs that a model writes: as a teacher, by revising code, or about long documents."""
