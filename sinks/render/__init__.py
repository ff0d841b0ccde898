"""A `Result` as Markdown, HTML, CSL-JSON and BibTeX. `Result`'s own methods are the way in."""
