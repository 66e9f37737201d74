"""What probing finds in each file: its frames, its identities, its copies, or why it is bad."""
