"""A study for its reviewers: a workbook, a page and a bibliography."""
