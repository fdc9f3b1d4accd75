"""Reads `ci.yaml` into a checked Pipeline, and reports each problem with its file, line and column.

`loading` holds the steps in order: `document` parses the YAML, `includes` reads the included files, `fragments` and
`merging` make one tree of them, `validate_fields` checks each value against `model`, and `validate_references` checks
that the parts fit together.
"""
