"""Users' files as tables, and tables as files.

`reading` tells the formats apart, `delimited` and `workbook` find the cells, `layout` finds the
table among them, `notation` knows how numbers are written, and `table` says what a column means.
`parts` applies them to a large file a piece at a time: `blocks` cuts its text, and `survey` draws
the rows that settle its columns.
"""
