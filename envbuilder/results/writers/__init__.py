"""One module for each report format, and the layout that they share."""
