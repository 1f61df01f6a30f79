"""What a data subject or a data-protection officer can ask for."""
