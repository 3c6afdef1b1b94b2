CREATE TABLE review_bindings (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

-- A row is never removed, so that no operation id is ever free again. Its bulk is emptied with age.
CREATE TABLE review_workflows (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  operation TEXT NOT NULL UNIQUE,
  -- The binding that it holds.
  holds TEXT UNIQUE,
  -- Milliseconds since 1970.
  updated_at INTEGER NOT NULL,
  digest TEXT NOT NULL,
  view TEXT NOT NULL,
  text TEXT,
  progress TEXT
) STRICT;

CREATE TABLE review_policy (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL) STRICT;
