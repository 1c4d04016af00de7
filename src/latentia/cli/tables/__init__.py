"""Users' files as tables, and tables as files.

`reading` tells the formats apart, `delimited` and `workbook` find the cells, `layout` finds the
table among them, `notation` knows how numbers are written, and `table` says what a column means.
"""
