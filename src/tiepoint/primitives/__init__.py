"""What several capabilities run: blur, ordering, and maths that rounds alike on every device."""
