"""What is asked: study files, methods, splits and the plan of cells."""
