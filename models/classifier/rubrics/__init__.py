"""What a chat model is asked about a document."""
