-- One row, as JSON: what is kept of the account between runs.
CREATE TABLE account (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    json TEXT NOT NULL
) STRICT;
