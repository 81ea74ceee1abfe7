"""People at the table: in the terminal and in the browser."""
