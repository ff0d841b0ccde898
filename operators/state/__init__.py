"""What is known of a stream while it runs."""
