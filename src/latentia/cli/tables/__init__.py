"""Users' files as tables, and tables as files.

`reading` tells the formats apart. `delimited`, `workbook` and `xlsx` find the cells, and `layout`
and `totals` find the table among them; `typed` reads the formats that need neither. `notation`
knows how numbers are written, and `table`, `dates` and `codes` say what a column means.
`parts` applies them to a large file a piece at a time: `blocks` cuts its text, and `survey` draws
the rows that settle its columns.
"""
