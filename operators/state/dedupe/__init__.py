"""One way of dropping repeats for each way in which a service resumes."""
