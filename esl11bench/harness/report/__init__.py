"""Tables, figures and the HTML report, made from stored results alone."""
