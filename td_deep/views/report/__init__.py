"""Tables, figures and the report page, from stored results."""
