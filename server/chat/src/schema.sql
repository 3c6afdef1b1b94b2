CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    -- JSON: the page on which it begins.
    start TEXT NOT NULL,
    url TEXT,
    -- The site's id for the last prompt that was answered.
    head TEXT
) STRICT;

-- Times are milliseconds since 1970.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Given up by a turn that ends without having been sent.
    key TEXT UNIQUE,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    effort TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'answered', 'failed', 'not_sent', 'unknown')),
    -- JSON: the attempt, whether it may have been sent, and the site's id for the prompt.
    progress TEXT NOT NULL,
    -- JSON: where the next part of a long prompt begins.
    rest TEXT,
    fingerprint INTEGER NOT NULL,
    -- Of its prompt, its outcome and its pictures.
    bytes INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    ended_at INTEGER
) STRICT;

CREATE INDEX turns_by_conversation ON turns (conversation);
CREATE INDEX unresolved_turns ON turns (state) WHERE state IN ('open', 'unknown');

-- Apart from `turns`, so that a change of state does not rewrite a long prompt.
CREATE TABLE prompts (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;

CREATE TABLE outcomes (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    json TEXT NOT NULL
) STRICT;

CREATE TABLE pauses (json TEXT NOT NULL) STRICT;
