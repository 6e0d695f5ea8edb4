"""Simple figures of lines, markers and text, which every report has.

Importing Matplotlib and drawing these with it takes as long as all the rest of a small study.
"""
