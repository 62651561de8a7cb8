"""The book's figures. Each function returns a matplotlib figure."""
