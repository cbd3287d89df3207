"""What pools and their LPs earned, and what they stand to lose: fees, figures, statements and files."""
